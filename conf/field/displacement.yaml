# One fluid displacing another in a pipe, a channel or a column. Backflow is allowed.
name: displacement
from_zero: false
sign: 0
slows: false
settles: false
walls: false
core: false
laws: [linear, corey, let, displacement]
quantities: [front_value, front_speed, breakthrough_time]
terms: null
