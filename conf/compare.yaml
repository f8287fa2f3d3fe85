# fluxid compare: rank named laws and the free curve. It takes the keys of fit.
defaults:
  - fit
  - _self_
