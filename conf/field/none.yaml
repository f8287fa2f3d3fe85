name: none
from_zero: false  # the range of c starts at 0, where f = 0
sign: 0           # 1 constrains f >= 0, -1 constrains f <= 0, and 0 allows both
slows: false      # the velocity f / c is non-increasing in c
settles: false    # infer the log velocity, model D as bed compression, and order layers densest first
walls: false      # boundaries default to zero flux
core: false       # the data are from a core flood; infer two relative permeabilities
# The named laws that `fluxid compare` ranks.
laws: [linear, greenshields, triangular, vesilind, richardson_zaki, corey, let, displacement]
quantities: []
terms: null  # null: the application's; otherwise a list, such as [diffusion, source]
