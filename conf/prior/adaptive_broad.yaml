# A wider adaptive prior, for `fit`, where the typical wave speed is itself estimated.
defaults: [adaptive, _self_]
# null means 4, or 1 for an initial state with large jumps (docs/method.md): its shocks leave
# intervals of c unidentifiable, across which a polynomial would only extrapolate.
degree: null
breadth: 1.4
