# A flood of a horizontal core. The case file gives the core and fluid properties.
name: coreflood
from_zero: false
sign: 0
slows: false
settles: false
walls: false
core: true
laws: [corey, let]
quantities: [front_value, front_speed, breakthrough_time]
terms: null
