value: 120
