value: -200
