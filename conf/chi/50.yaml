value: 50
