# Batch settling in a column, with x pointing upward.
name: settling
from_zero: true
sign: -1
slows: true
settles: true
walls: true
core: false
laws: [vesilind, richardson_zaki]
quantities: [settling_velocity, max_flux, compression_from]
terms: null
