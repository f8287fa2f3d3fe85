value: 150
