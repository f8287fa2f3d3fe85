value: 300
