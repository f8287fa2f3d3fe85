rates: false
mixing_zone_weight: 0
