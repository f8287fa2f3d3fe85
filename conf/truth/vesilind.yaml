# Vesilind's law. The solids settle towards x = 0.
law: vesilind
decay: 4  # k times the range of c
