value: 200
