defaults: [gaussian, _self_]
kernel: matern32
