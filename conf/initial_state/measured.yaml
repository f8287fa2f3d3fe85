# Estimated from the earliest profile in the data.
levels: null
edges: null
