# The paper's data set C.
rates: false
mixing_zone_weight: 0.5
