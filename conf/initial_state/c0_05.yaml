levels: [1, 0.5, 0]
edges: [4.5, 5.5]
