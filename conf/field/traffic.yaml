# Vehicles or people, moving in the direction of increasing x.
name: traffic
from_zero: true
sign: 1
slows: true
settles: false
walls: false
core: false
laws: [greenshields, triangular]
quantities: [free_speed, capacity, critical_density, jam_density, wave_speed]
terms: null
