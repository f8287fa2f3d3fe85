# The paper's data set A.
rates: true
mixing_zone_weight: 0.5  # the paper's λ₂
