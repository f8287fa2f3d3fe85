"""The inputs of a design: flux draws and a baseline experiment, from the prior or a stored fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from fluxid_cli.application import get_application, get_result_application
from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.config.compose import ConfigComposer, ConfigTree
from fluxid_cli.config.overrides import PATH_KEYS, Override, format_override
from fluxid_cli.config.settings import DesignSettings, RunSettings
from fluxid_cli.config.validation import parse_settings
from fluxid_cli.errors import InputError, require
from fluxid_cli.experiment_design.fit_overrides import build_run_overrides, describe_substitutions
from fluxid_cli.experiment_design.layouts import LAYOUT_KEYS, Layout
from fluxid_cli.formatting import format_quantity
from fluxid_cli.inference.prior import Prior
from fluxid_cli.model.components.diffusion import MEDIAN_LEVEL
from fluxid_cli.model.dataset import Dataset
from fluxid_cli.model.flux.base import FluxModel
from fluxid_cli.model.units import Units, get_unit
from fluxid_cli.pde.terms import ConservationLaw
from fluxid_cli.results.result import Result
from fluxid_cli.results.stored_fit import StoredFit
from fluxid_cli.simulation.twin import build_blank_experiment

# All heuristic.
_PRIOR_DRAW_COUNT = 12_000
_TARGET_DRAW_COUNT = 420  # covers the 32 + 128 + 256 samples of the three stages
_DRAWS_PER_TARGET = 3  # the smoothest third of the draws with a typical speed become targets
_MIN_SPEED_RATIO = 0.5  # a typical RMS wave speed, over `prior.speed`
_MAX_SPEED_RATIO = 2.5
_NEIGHBOR_COUNT = 100  # draws that represent a conditional prior: enough for a dozen modes
_MAX_INTERVAL_COUNT = 10_000  # sampling intervals in `design.duration`


@dataclass(frozen=True, kw_only=True)
class DesignProblem:
    """Everything about the next experiment but its layout. Arrays are in model units."""

    settings: RunSettings
    baseline: Layout  # the layout of a repeat
    nodes: Floats  # (nodes,): the values of c in the tables of `law`
    law: ConservationLaw  # draws from the prior or the posterior
    target_indices: Integers  # the draws for which the layout is optimised
    hyperparameters: Floats  # (draws, hyperparameters), standardised; empty for a posterior
    run_config: ConfigTree  # a config of `fluxid run`, without the layout and `design.duration`
    run_overrides: list[str]  # the arguments that give `fluxid run` these settings
    source: Result | None = None  # the run or fit that supplied the posterior
    noise_inflation: float = 1.0  # multiplies the noise std, for correlated errors
    notes: Sequence[str] = ()  # the differences from the source's experiment

    @property
    def units(self) -> Units | None:
        return self.source.metrics.units if self.source else None

    def select_prior_indices(self, indices: Integers) -> Integers:
        """Select the draws that represent the prior of a fit to each of the draws `indices`.

        A fit learns the approximate smoothness and scale of its flux, so these are the nearest
        neighbours in hyperparameter space.

        Returns:
            Indices (indices, draws), or (1, draws) if there are no hyperparameters.
        """
        points = self.hyperparameters
        if not points.size:
            return self.target_indices[None]
        # Squared distances, up to a constant in each row.
        distances = (points**2).sum(axis=1) - 2 * points[indices] @ points.T
        return distances.argpartition(_NEIGHBOR_COUNT, axis=1)[:, :_NEIGHBOR_COUNT]


def build_design_problem(settings: DesignSettings, rng: np.random.Generator) -> DesignProblem:
    """Start from the posterior of `settings.source`, or from the prior if there is no source."""
    if settings.source:
        return _build_posterior_problem(settings.source, settings.design.duration)
    return _build_prior_problem(settings, rng)


def _build_prior_problem(settings: DesignSettings, rng: np.random.Generator) -> DesignProblem:
    run_settings, duration_overrides = _apply_duration(settings, settings.design.duration)
    dataset = Dataset((build_blank_experiment(settings),), settings.prior.speed or 1)
    flux_model = get_application(settings.field).build_flux_model(settings, dataset)
    fluxes, hyperparameters = _draw_prior_fluxes(flux_model, rng)
    config = msgspec.to_builtins(settings)
    return DesignProblem(
        settings=run_settings,
        baseline=Layout.from_settings(run_settings),
        nodes=flux_model.nodes,
        law=_build_prior_law(fluxes, flux_model, settings),
        target_indices=_select_typical_draws(fluxes, flux_model, settings),
        hyperparameters=hyperparameters,
        run_config={key: value for key, value in config.items() if key not in ("source", "design")},
        run_overrides=duration_overrides,
    )


def _build_posterior_problem(directory: str, duration: float | None) -> DesignProblem:
    fit = StoredFit.from_directory(directory)
    source = fit.result
    fluxes = fit.ensemble.law.flux
    if not get_result_application(source).supports_design:
        field_name = (source.metrics.field or {}).get("name")
        problem = f"expected a field that design supports, got {field_name}"
        raise InputError(f"{directory}: {problem}; try other conditions with predict")
    require(np.ptp(fluxes, axis=0).any(), directory, "a posterior with non-zero variance")

    is_simulated = source.command == "run"
    overrides = [] if is_simulated else build_run_overrides(fit)
    config = source.config if is_simulated else ConfigComposer("run").compose(overrides).job
    time_unit = get_unit(source.metrics.units, "t")["name"]
    settings, duration_overrides = _apply_duration(
        parse_settings(config, RunSettings), duration, time_unit
    )
    arguments = [_format_argument(item) for item in overrides if item.key not in LAYOUT_KEYS]
    levels, edges = (tuple(array.tolist()) for array in fit.scenario.initial)
    # A term that the data did not show would only slow the search.
    detected_terms = tuple(term for term in fit.ensemble.law.terms if term.is_detected)
    return DesignProblem(
        settings=settings,
        baseline=Layout(levels, edges, settings.observations.sensors),
        nodes=fit.nodes,
        law=ConservationLaw(detected_terms),
        target_indices=np.arange(len(fluxes)),
        hyperparameters=np.empty(0),
        run_config=config,
        run_overrides=arguments + duration_overrides,
        source=source,
        noise_inflation=1.0 if is_simulated else _compute_noise_inflation(source),
        notes=[] if is_simulated else describe_substitutions(fit),
    )


def _compute_noise_inflation(source: Result) -> float:
    """Return √(readings / effective readings) of the first noise group."""
    if not source.metrics.noise:
        return 1.0
    noise = source.metrics.noise[0]
    return np.sqrt(noise["count"] / noise.get("effective_readings", noise["count"]))


def _format_argument(override: Override) -> str:
    if override.key in PATH_KEYS:  # a path is read verbatim, so it must not be quoted
        return f"{override.key}={override.value}"
    return format_override(override)


def _draw_prior_fluxes(flux_model: FluxModel, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return fluxes (draws, nodes), and their standardised hyperparameters."""
    prior = Prior(flux_model.block)
    theta = prior.draw_samples(rng, _PRIOR_DRAW_COUNT)
    hyperparameters = theta[:, : len(prior.hyperparameters)]
    return flux_model.compute_fluxes(theta), hyperparameters / hyperparameters.std(axis=0)


def _build_prior_law(
    fluxes: Floats, flux_model: FluxModel, settings: RunSettings
) -> ConservationLaw:
    """Add the prior median of D to `fluxes`, if the fit is certain to include diffusion."""
    if settings.diffusion in ("none", "auto"):
        return ConservationLaw.from_tables(fluxes)
    diffusion = MEDIAN_LEVEL * flux_model.speed * (settings.domain[1] - settings.domain[0])
    return ConservationLaw.from_tables(fluxes, np.full(fluxes.shape, diffusion))


def _select_typical_draws(fluxes: Floats, flux_model: FluxModel, settings: RunSettings) -> Integers:
    """Return the indices of the smoothest `fluxes` with wave speeds near `prior.speed`.

    The prior is conservative and includes far faster, slower and rougher fluxes, but no single
    layout suits them all.
    """
    wave_speeds = np.diff(flux_model.interpolate_to_grid(fluxes)) / np.diff(flux_model.grid)[0]
    rms_speeds = np.sqrt((wave_speeds**2).mean(axis=1))
    rms_curvatures = np.sqrt((np.diff(wave_speeds) ** 2).mean(axis=1))
    speed_ratios = rms_speeds / (settings.prior.speed or 1)
    # The factor by which a speed lies outside the typical range, or 1 within it.
    excess = np.maximum(_MIN_SPEED_RATIO / speed_ratios, speed_ratios / _MAX_SPEED_RATIO).clip(1)
    indices = np.argsort(excess, kind="stable")[: _TARGET_DRAW_COUNT * _DRAWS_PER_TARGET]
    roughness = rms_curvatures[indices] / rms_speeds[indices]
    return indices[np.argsort(roughness, kind="stable")[:_TARGET_DRAW_COUNT]]


def _apply_duration(
    settings: RunSettings, duration: float | None, time_unit: str = ""
) -> tuple[RunSettings, list[str]]:
    """Return `settings` with `design.duration` applied, and the equivalent arguments of `run`."""
    if duration is None:
        return settings, []
    interval = settings.observations.interval
    interval_text = format_quantity(interval, time_unit, 6)
    require(
        interval <= duration <= _MAX_INTERVAL_COUNT * interval,
        "design.duration",
        f"1 to {_MAX_INTERVAL_COUNT:,} sampling intervals of {interval_text}",
        duration,
    )
    settings = msgspec.structs.replace(settings, train_until=duration)
    return settings, [format_override(item) for item in build_duration_overrides(settings)]


def build_duration_overrides(settings: RunSettings) -> list[Override]:
    """Return the overrides that make `fluxid run` simulate and fit up to `settings.train_until`."""
    horizon = max(settings.observations.horizon, settings.train_until)
    return [
        Override("train_until", settings.train_until),
        Override("observations.horizon", horizon),
    ]
