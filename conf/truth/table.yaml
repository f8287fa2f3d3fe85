# A file whose first two columns are c and f.
law: table
path: null
scale: 1  # multiplies f
