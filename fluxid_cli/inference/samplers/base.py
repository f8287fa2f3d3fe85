"""The interface that every sampler implements, and the types that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.convergence import SamplerStatistics
from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.verdict import Diagnostic


class Iterate(NamedTuple):
    """An intermediate ensemble, reported for the progress display and the iteration history."""

    parameters: Floats  # (members, parameters)
    alpha: float  # inflation of the noise variance in the step that led here; NaN if undefined
    progress: float  # fraction of the run that is complete, from 0 to 1
    predictions: Floats | None = None  # (members, observations), if already computed


IterateCallback = Callable[[Iterate], None]


@dataclass(frozen=True)
class Samples:
    """The output of a sampler.

    Attributes:
        draws: Posterior draws of θ, shape (chains, draws, parameters).
        statistics: Convergence and evidence statistics, stored in the summary.
        algorithm: The name of the algorithm that produced the draws, such as `tempered_smc`.
        diagnostics: The sampler's checks of its own output that failed.
    """

    draws: Floats
    statistics: SamplerStatistics
    algorithm: str
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def pooled(self) -> Floats:
        """The draws of all chains, chain after chain, shape (chains * draws, parameters)."""
        return self.draws.reshape(-1, self.draws.shape[-1])


class Workload(NamedTuple):
    """A sampler's expected cost, used to reject an oversized job before it starts."""

    solve_count: int  # forward solves
    stored_value_count: int  # floating-point values in memory at the peak
    config_keys: str  # the keys that reduce both counts, for the error message


class Sampler(ABC):
    """An algorithm that draws from a posterior. A subclass needs only `draw_samples`.

    Attributes:
        is_asymptotically_exact: Whether the distribution of the draws converges to the posterior
            for any forward model as the computational effort grows.
        checks_convergence: Whether the sampler compares independent chains and reports `r_hat`.
        estimates_evidence: Whether it reports `log_evidence` and `log_evidence_error`.
        tuning_advice: The sentence that tells the user what to change after a poor fit.
    """

    is_asymptotically_exact: ClassVar[bool] = True
    checks_convergence: ClassVar[bool] = False
    estimates_evidence: ClassVar[bool] = False
    tuning_advice: ClassVar[str] = "Try method=smc, a larger ensemble.size or another prior."

    @abstractmethod
    def draw_samples(
        self, posterior: Posterior, rng: np.random.Generator, record_iterate: IterateCallback
    ) -> Samples:
        """Draw from `posterior`.

        Args:
            posterior: The target distribution.
            rng: The source of all randomness, so that a seed reproduces the draws.
            record_iterate: Call it with draws from the prior, then after each iteration. The
                reported misfit is that of the last call.

        Raises:
            RunError: If too few forward solves succeed for the algorithm to continue.
        """

    def estimate_workload(
        self, observation_count: int, parameter_count: int, recorded_value_count: int
    ) -> Workload:
        """Estimate the cost of `draw_samples`. The default, zero, passes every limit.

        Args:
            observation_count: The number of observations in the likelihood.
            parameter_count: The dimension of θ.
            recorded_value_count: The values that the history stores per member and iteration.
        """
        return Workload(solve_count=0, stored_value_count=0, config_keys="ensemble.size")
