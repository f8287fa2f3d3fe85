law: linear
