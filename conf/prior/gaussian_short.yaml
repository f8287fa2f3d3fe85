defaults: [gaussian, _self_]
length: 10
