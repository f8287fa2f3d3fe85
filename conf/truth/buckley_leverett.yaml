defaults: [corey, _self_]
