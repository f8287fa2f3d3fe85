# 100 members and 5 equal steps. Its 90% band is too narrow: see docs/trust.md.
size: 100
steps: 5
ratio: 1
