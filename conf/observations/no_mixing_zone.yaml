# The paper's data set B.
rates: true
mixing_zone_weight: 0
