law: let
lower: 2
elevation: 2
top: 1.5
viscosity_ratio: 1
