# Fewer posterior draws, for `fit`, where each solve can be slow.
defaults: [default, _self_]
size: 300
