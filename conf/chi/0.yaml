value: 0
