law: sampled
values: [0, 1]  # f at evenly spaced values of c across c_range
