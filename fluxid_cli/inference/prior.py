"""The prior on θ: named blocks, each with hyperparameters and standard normal modes z."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Integers

# Latents are clipped at this many standard deviations before a transform: beyond any plausible
# draw, and small enough that the transforms do not overflow.
MAX_LATENT = 12
_STANDARD_NORMAL_LOG_NORMALIZER = math.log(2 * math.pi) / 2


@dataclass(frozen=True)
class Uniform:
    """A hyperparameter that is uniform on (`low`, `high`), and is stored in θ untransformed."""

    name: str
    low: float
    high: float

    @property
    def label(self) -> str:
        return self.name

    @property
    def log_normalizer(self) -> float:
        return math.log(self.high - self.low)

    @property
    def initial_value(self) -> float:
        return (self.low + self.high) / 2

    def draw_samples(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.uniform(self.low, self.high, count)

    def compute_log_density(self, values: Floats) -> Floats:
        return np.where((values > self.low) & (values < self.high), 0.0, -np.inf)

    def transform(self, values: Floats) -> Floats:
        return values


@dataclass(frozen=True)
class TransformedNormal:
    """A hyperparameter `transform(latent)`, of which θ stores the standard normal latent."""

    name: str
    transform: Callable[[Floats], Floats]
    initial_value: float = 0.0  # the latent at which the optimiser starts
    log_normalizer = _STANDARD_NORMAL_LOG_NORMALIZER

    @property
    def label(self) -> str:
        return f"{self.name}_score"

    def draw_samples(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.standard_normal(count)

    def compute_log_density(self, values: Floats) -> Floats:
        return -0.5 * values**2


def build_log_normal(
    name: str, median: float, log_std: float, initial_latent: float = 0.0
) -> TransformedNormal:
    """Return the hyperparameter `median * exp(log_std * latent)`."""

    def transform_latent(latent: Floats) -> Floats:
        return median * np.exp(log_std * latent.clip(-MAX_LATENT, MAX_LATENT))

    return TransformedNormal(name, transform_latent, initial_latent)


Hyperparameter = Uniform | TransformedNormal
NamedValues = dict[str, Floats]  # transformed hyperparameters by name, each of shape (members,)


class BlockValues(NamedTuple):
    """The values that one block needs from θ."""

    hyperparameters: NamedValues
    z: Floats  # (members, modes)


@dataclass(frozen=True)
class ParameterBlock:
    """The prior of one model component: a few hyperparameters, and standard normal modes z.

    Attributes:
        name: Unique within a `Prior`.
        hyperparameters: Their names are also unique within a `Prior`.
        mode_count: The length of z.
        compute_scales: Returns the modes' standard deviations, broadcastable to (members, modes).
            The model must depend on z only through the coefficients `scales * z`.
        compute_shift: Where hyperparameters add to the component directly, returns the
            coefficients that have nearly the same effect, in the same shape. Only the sampler's
            proposals use it, so it may be approximate.
    """

    name: str
    hyperparameters: tuple[Hyperparameter, ...] = ()
    mode_count: int = 0
    compute_scales: Callable[[NamedValues], Floats | float] = lambda _: 1.0
    compute_shift: Callable[[NamedValues], Floats | float] = lambda _: 0.0


class Prior:
    """The product of independent blocks.

    A parameter vector θ holds the hyperparameters of all blocks, followed by the z of all blocks.
    `theta` has the shape (members, parameters) unless a method says otherwise.
    """

    def __init__(self, *blocks: ParameterBlock) -> None:
        self.blocks = blocks
        self.hyperparameters = tuple(item for block in blocks for item in block.hyperparameters)
        _check_distinct_names([hyperparameter.name for hyperparameter in self.hyperparameters])
        _check_distinct_names([block.name for block in blocks])
        self.mode_count = 0
        self._mode_slices: dict[str, slice] = {}  # each block's columns of z
        for block in blocks:
            start = self.mode_count
            self.mode_count += block.mode_count
            self._mode_slices[block.name] = slice(start, self.mode_count)

    @property
    def labels(self) -> list[str]:
        """The name of each column of θ, as stored in `result.h5`."""
        hyperparameter_labels = [hyperparameter.label for hyperparameter in self.hyperparameters]
        return hyperparameter_labels + [f"z{index}" for index in range(self.mode_count)]

    @property
    def log_normalizer(self) -> float:
        """The constant to subtract from `compute_log_density` to normalise it."""
        total = sum(hyperparameter.log_normalizer for hyperparameter in self.hyperparameters)
        return total + self.mode_count * _STANDARD_NORMAL_LOG_NORMALIZER

    def draw_samples(self, rng: np.random.Generator, count: int) -> Floats:
        """Return independent draws of θ, shape (count, parameters)."""
        columns = [item.draw_samples(rng, count) for item in self.hyperparameters]
        return np.column_stack([*columns, rng.standard_normal((count, self.mode_count))])

    def compute_log_density(self, theta: Floats) -> Floats:
        """Return the unnormalised log density, shape (members,); -inf outside the support."""
        z = self.get_modes(theta)
        log_density = -0.5 * np.einsum("ij,ij->i", z, z)
        for column, hyperparameter in enumerate(self.hyperparameters):
            log_density += hyperparameter.compute_log_density(theta[:, column])
        return log_density

    def transform_hyperparameters(self, theta: Floats) -> NamedValues:
        """Return the transformed values (members,) of each hyperparameter, by name."""
        return {
            hyperparameter.name: hyperparameter.transform(theta[:, column])
            for column, hyperparameter in enumerate(self.hyperparameters)
        }

    def get_modes(self, theta: Floats) -> Floats:
        """Return a view of the z of all blocks, shape (members, modes)."""
        return theta[:, len(self.hyperparameters) :]

    def split_blocks(self, theta: Floats) -> dict[str, BlockValues]:
        """Return the values of each block, by block name."""
        hyperparameters = self.transform_hyperparameters(theta)
        z = self.get_modes(theta)
        return {
            name: BlockValues(hyperparameters, z[:, modes])
            for name, modes in self._mode_slices.items()
        }

    def get_initial_point(self) -> Floats:
        """Return the θ (parameters,) at which the optimiser starts."""
        initial_values = [hyperparameter.initial_value for hyperparameter in self.hyperparameters]
        return np.append(initial_values, np.zeros(self.mode_count))

    def embed_parameters(
        self, source_prior: "Prior", theta: Floats, fill_value: float | None = None
    ) -> Floats:
        """Convert one parameter vector of `source_prior` to this prior's layout.

        Args:
            source_prior: The prior that `theta` belongs to.
            theta: Shape (source parameters,). The blocks that both priors have are copied.
            fill_value: The value of all other parameters. None selects the initial point.
        """
        common_blocks = [block for block in source_prior.blocks if block in self.blocks]
        if fill_value is None:
            embedded = self.get_initial_point()
        else:
            embedded = np.full(len(self.labels), float(fill_value))
        embedded[self.get_columns(common_blocks)] = theta[source_prior.get_columns(common_blocks)]
        return embedded

    def get_columns(self, blocks: Iterable[ParameterBlock]) -> Integers:
        """Return the columns of θ that form the parameter vector of `Prior(*blocks)`."""
        names = [hyperparameter.name for hyperparameter in self.hyperparameters]
        all_mode_columns = range(len(names), len(names) + self.mode_count)
        hyperparameter_columns: list[int] = []
        mode_columns: list[int] = []
        for block in blocks:
            hyperparameter_columns += [names.index(item.name) for item in block.hyperparameters]
            mode_columns += all_mode_columns[self._mode_slices[block.name]]
        return np.array(hyperparameter_columns + mode_columns, np.intp)

    def compute_scales_and_shift(self, theta: Floats) -> Floats:
        """Return the scales and the shift of all blocks, stacked to (2, members, modes)."""
        hyperparameters = self.transform_hyperparameters(theta)
        stacked = np.empty((2, len(theta), self.mode_count))
        for block in self.blocks:
            modes = self._mode_slices[block.name]
            stacked[0, :, modes] = block.compute_scales(hyperparameters)
            stacked[1, :, modes] = block.compute_shift(hyperparameters)
        return stacked


def _check_distinct_names(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"expected distinct names, got {names}")


def build_shrinkage_block(
    name: str,
    global_scale_priors: dict[str, tuple[float, float]],
    position_count: int,
    local_log_std: float,
    initial_latent: float,
) -> ParameterBlock:
    """Build a global-local shrinkage prior, with one mode per type of effect and position.

    The scale of a mode is its type's global scale times its position's local factor. Both are
    log-normal, so most effects are near zero while those at a few positions can be large. The
    modes are ordered by type, then by position.

    Args:
        name: The block's name, and the prefix of its hyperparameters' names.
        global_scale_priors: The median and the log standard deviation of each type's scale.
        position_count: The number of positions.
        local_log_std: The log standard deviation of the local factors, whose median is 1.
        initial_latent: The latent of each global scale at which the optimiser starts.
    """
    global_scales = [
        build_log_normal(f"{name}_{effect}", median, log_std, initial_latent)
        for effect, (median, log_std) in global_scale_priors.items()
    ]
    local_factors = [
        build_log_normal(f"{name}_factor_{index}", 1, local_log_std)
        for index in range(position_count)
    ]

    def compute_scales(hyperparameters: NamedValues) -> Floats:
        by_type = np.array([hyperparameters[scale.name] for scale in global_scales]).T
        by_position = np.array([hyperparameters[factor.name] for factor in local_factors]).T
        return (by_type[:, :, None] * by_position[:, None]).reshape(len(by_type), -1)

    mode_count = len(global_scales) * position_count
    return ParameterBlock(name, (*global_scales, *local_factors), mode_count, compute_scales)
