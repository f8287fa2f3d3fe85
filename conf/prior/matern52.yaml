defaults: [gaussian, _self_]
kernel: matern52
