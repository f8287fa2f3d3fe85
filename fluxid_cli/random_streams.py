"""Independent random streams from one seed, so that simulated data do not depend on the method."""

from enum import IntEnum

import numpy as np


class RandomStream(IntEnum):
    """What a stream is used for. The values seed the generator, so results depend on them."""

    NOISE = 0  # measurement noise
    SAMPLER = 1
    TRUTH = 2  # the true flux of a simulation
    COMMAND = 3  # a command's other draws, such as calibration trials or design candidates
    TERMS = 4  # the true terms of a simulation, other than its flux


def create_rng(seed: int, stream: RandomStream) -> np.random.Generator:
    """Return the generator of `stream` for the config's `seed`."""
    return np.random.default_rng([stream, seed])
