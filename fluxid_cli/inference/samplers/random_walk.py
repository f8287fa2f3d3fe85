"""The random-walk Metropolis sampler of Evje, Skadsem and Nævdal (2023), section 5.4."""

from dataclasses import dataclass

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.errors import RunError
from fluxid_cli.inference.convergence import compute_effective_sample_size
from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.inference.samplers.base import Iterate, IterateCallback, Sampler, Samples, Workload
from fluxid_cli.verdict import Diagnostic, Severity

# Independent draws. Fewer leave under three beyond each end of a 90% credible interval.
MIN_EFFECTIVE_SAMPLE_SIZE = 50
# Approximate number of states reported to `record_iterate`: enough for a plot of the misfit.
_RECORDED_STATE_COUNT = 24
# Arrays the size of the trace that exist at once while its autocorrelation is computed.
_TRACE_COPY_COUNT = 8


@dataclass(frozen=True)
class RandomWalkSampler(Sampler):
    """Random-walk Metropolis on the posterior p(θ | d) ∝ p(θ) L(θ), started from prior draws.

    The proposal is θ + β ξ, where ξ is symmetric about zero and has the prior's covariance.

    Attributes:
        beta: The step length β, in prior standard deviations.
        burn_in: The number of initial steps that are discarded.
        steps: The number of steps after the burn-in.
        thin: Every `thin`-th state after the burn-in is returned.
        chains: The number of independent chains.
    """

    beta: float
    burn_in: int
    steps: int
    thin: int
    chains: int

    def draw_samples(
        self, posterior: Posterior, rng: np.random.Generator, record_iterate: IterateCallback
    ) -> Samples:
        prior = posterior.prior
        total_steps = self.burn_in + self.steps
        record_interval = max(1, total_steps // _RECORDED_STATE_COUNT)
        theta = prior.draw_samples(rng, self.chains)
        log_density = _compute_log_posterior(posterior, theta)
        record_iterate(Iterate(theta, np.nan, 0.0))
        trace = np.empty((self.chains, self.steps, theta.shape[1]))
        accepted_count = 0

        for step in range(total_steps):
            # The difference of two draws is symmetric about zero under any prior.
            difference = prior.draw_samples(rng, self.chains) - prior.draw_samples(rng, self.chains)
            proposal = theta + self.beta * difference / np.sqrt(2)
            proposal_log_density = _compute_log_posterior(posterior, proposal)
            is_accepted = proposal_log_density > log_density - rng.standard_exponential(self.chains)
            theta = np.where(is_accepted[:, None], proposal, theta)
            log_density = np.where(is_accepted, proposal_log_density, log_density)
            if step >= self.burn_in:
                trace[:, step - self.burn_in] = theta
                accepted_count += int(is_accepted.sum())
            remaining_steps = total_steps - 1 - step
            if remaining_steps % record_interval == 0:
                record_iterate(Iterate(theta, np.nan, (step + 1) / total_steps))
        if not np.isfinite(log_density).all():
            raise RunError("a chain never found a flux that could be simulated; check prior.speed")

        acceptance_rate = accepted_count / (self.chains * self.steps)
        effective_size = compute_effective_sample_size(trace)
        return Samples(
            draws=trace[:, self.thin - 1 :: self.thin],
            statistics={
                "acceptance_rate": acceptance_rate,
                "effective_sample_size": effective_size,
            },
            algorithm="random_walk_metropolis",
            diagnostics=_check_effective_sample_size(effective_size, acceptance_rate),
        )

    def estimate_workload(
        self, observation_count: int, parameter_count: int, recorded_value_count: int
    ) -> Workload:
        solve_count = self.chains * (self.burn_in + self.steps)
        values_per_step = _TRACE_COPY_COUNT * parameter_count + recorded_value_count // self.thin
        return Workload(solve_count, solve_count * values_per_step, "method.steps, method.chains")


def _compute_log_posterior(posterior: Posterior, theta: Floats) -> Floats:
    return posterior.prior.compute_log_density(theta) + posterior.compute_log_likelihood(theta)


def _check_effective_sample_size(
    effective_size: float, acceptance_rate: float
) -> tuple[Diagnostic, ...]:
    if effective_size < MIN_EFFECTIVE_SAMPLE_SIZE:
        message = (
            f"The effective sample size is {effective_size:.0f} (acceptance rate "
            f"{acceptance_rate:.1%}), and a 90% credible interval needs at least "
            f"{MIN_EFFECTIVE_SAMPLE_SIZE} independent draws. Use method=smc."
        )
        return (Diagnostic("low_effective_sample_size", Severity.ERROR, message),)
    return ()
