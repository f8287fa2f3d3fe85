# @package _global_
# The configured truth in every trial, with new noise.
vary: []
