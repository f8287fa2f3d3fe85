value: -100
