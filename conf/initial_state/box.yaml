levels: [0, 1, 0]
edges: [4.5, 5.5]
