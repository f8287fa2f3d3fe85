"""The keys under `method` for each built-in sampler. `registry.SAMPLERS` lists these classes."""

from typing import Annotated

from msgspec import Meta

from fluxid_cli.config.settings import EnsembleSettings, MethodSettings
from fluxid_cli.errors import require
from fluxid_cli.inference.samplers.esmda import EsmdaSampler, compute_inflation_schedule
from fluxid_cli.inference.samplers.random_walk import RandomWalkSampler
from fluxid_cli.inference.samplers.smc import SmcSampler

_MIN_INFLATION_RATIO = 1e-30  # of the last α to the first; far short of underflow
_MIN_SMC_PARTICLES = 16  # two populations, each large enough to fit a proposal to


class EsmdaSettings(MethodSettings, frozen=True):
    def build_sampler(self, ensemble: EnsembleSettings) -> EsmdaSampler:
        is_representable = ensemble.ratio ** (ensemble.steps - 1) > _MIN_INFLATION_RATIO
        expected = "a ratio nearer 1 for so many steps"
        require(is_representable, "ensemble.ratio", expected, ensemble.ratio)
        inflations = compute_inflation_schedule(ensemble.steps, ensemble.ratio)
        return EsmdaSampler(ensemble.size, inflations)


class McmcSettings(MethodSettings, frozen=True):
    beta: Annotated[float, Meta(gt=0, le=10)]
    burn_in: Annotated[int, Meta(ge=0, le=1_000_000)]
    steps: Annotated[int, Meta(ge=2, le=1_000_000)]
    thin: Annotated[int, Meta(ge=1)]
    chains: Annotated[int, Meta(ge=1, le=1000)]

    def build_sampler(self, ensemble: EnsembleSettings) -> RandomWalkSampler:
        require(self.steps >= 2 * self.thin, "method.steps", "at least twice method.thin")
        return RandomWalkSampler(self.beta, self.burn_in, self.steps, self.thin, self.chains)


class SmcSettings(MethodSettings, frozen=True):
    moves: Annotated[int, Meta(ge=1, le=10_000)] | None

    def build_sampler(self, ensemble: EnsembleSettings) -> SmcSampler:
        expected = f"at least {_MIN_SMC_PARTICLES} for smc"
        require(ensemble.size >= _MIN_SMC_PARTICLES, "ensemble.size", expected, ensemble.size)
        return SmcSampler(ensemble.size, self.moves)
