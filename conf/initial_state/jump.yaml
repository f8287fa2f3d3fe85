levels: [1, 0]
edges: [5]
