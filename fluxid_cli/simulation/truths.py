"""The true conservation law of a simulated experiment, from the `truth.*` settings."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from msgspec.structs import asdict

from fluxid_cli.arrays import Floats
from fluxid_cli.config.settings import PriorTruth, RunSettings, SampledTruth, TableTruth
from fluxid_cli.model.components.base import ModelComponent
from fluxid_cli.model.components.diffusion import DiffusionPrior
from fluxid_cli.model.components.source import SourcePrior
from fluxid_cli.model.flux.base import FluxModel
from fluxid_cli.model.model import Model
from fluxid_cli.pde.flux_laws import FLUX_LAWS, extrapolate_flux
from fluxid_cli.pde.terms import ConservationLaw, Source
from fluxid_cli.random_streams import RandomStream, create_rng

# Nodes of the table of an exact truth. Heuristic: its steps in c are far below any noise.
TRUTH_NODE_COUNT = 2049

FluxFunction = Callable[[Floats], Floats]


def build_true_flux(settings: RunSettings, flux_model: FluxModel) -> FluxFunction:
    """Return the true f(c), in the user's units, with f = 0 at the low end of `c_range`.

    Args:
        settings: `truth` selects a named law, a table, samples of a function or a prior draw.
        flux_model: The prior from which `truth=prior` is drawn.
    """
    truth = settings.truth
    low, high = settings.c_range
    if isinstance(truth, PriorTruth):
        draw = flux_model.draw_fluxes(create_rng(settings.seed, RandomStream.TRUTH), 1)[0]
        return lambda c: np.interp(c, flux_model.nodes, draw)
    if isinstance(truth, TableTruth | SampledTruth):
        nodes, values = _tabulate_flux(truth, settings.c_range)
        return extrapolate_flux(lambda c: np.interp(c, nodes, values), low, high)

    law = FLUX_LAWS[truth.law]
    parameters = _build_dimensionless_parameters(settings)
    flux_scale = (settings.prior.speed or 1) * (high - low)

    def evaluate_law(c: Floats) -> Floats:
        return flux_scale * law.flux((c - low) / (high - low), **parameters)

    return extrapolate_flux(evaluate_law, low, high)


def compute_true_parameters(settings: RunSettings) -> dict[str, float]:
    """Return the true parameters of the fitted law, or none if the truth is not that law."""
    law = FLUX_LAWS.get(settings.law)
    if not law or settings.truth.law != settings.law:
        return {}
    # The truth starts at the low end of `c_range`, but such a law starts at c = 0.
    if settings.c_range[0] and not law.spans_range:
        return {}
    scales = law.get_parameter_scales(settings.c_range, settings.prior.speed or 1)
    parameters = _build_dimensionless_parameters(settings)
    return {name: scales[name] * value for name, value in parameters.items()}


def build_true_terms(
    settings: RunSettings, flux_model: FluxModel, nodes: Floats
) -> tuple[Floats | None, Source | None]:
    """Return the true D (1, nodes) and the true source, or None for a term that is absent.

    Values in `truth.diffusion` and `truth.source` take precedence over draws from the prior.
    """
    stated_diffusion = np.atleast_1d(settings.truth.diffusion)
    stated_source = np.atleast_1d(settings.truth.source)
    prior_draw = _draw_unstated_terms(settings, flux_model)
    diffusion = prior_draw.diffusion
    if stated_diffusion.any():
        knots = np.linspace(*settings.c_range, stated_diffusion.size)
        diffusion = np.interp(nodes, knots, stated_diffusion)[None]
    source = prior_draw.get_term(Source)
    if stated_source.any():
        knot_count = max(stated_source.size, 2)  # a constant needs a knot at each boundary
        source = Source(settings.domain, np.resize(stated_source, (1, knot_count)))
    return diffusion, source


def _draw_unstated_terms(settings: RunSettings, flux_model: FluxModel) -> ConservationLaw:
    """With `truth=prior`, draw each term that is to be identified and has no stated value."""
    truth = settings.truth
    components: list[ModelComponent] = []
    if isinstance(truth, PriorTruth):
        if settings.diffusion != "none" and not np.any(truth.diffusion):
            length = settings.domain[1] - settings.domain[0]
            components.append(DiffusionPrior(settings.diffusion, flux_model, length))
        if settings.source_term != "none" and not np.any(truth.source):
            components.append(SourcePrior(flux_model, settings.domain))
    model = Model([], flux_model, components=components)
    theta = model.prior.draw_samples(create_rng(settings.seed, RandomStream.TERMS), 1)
    return model.build_ensemble(theta).law


def _tabulate_flux(
    truth: TableTruth | SampledTruth, c_range: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Return the nodes and values of a tabulated truth, with f = 0 at the low end of `c_range`."""
    if isinstance(truth, SampledTruth):
        return np.linspace(*c_range, len(truth.values)), np.subtract(truth.values, truth.values[0])

    from fluxid_cli.data.io.flux_table import read_flux_table  # loads pandas

    nodes, values = read_flux_table(Path(truth.path), c_range)
    return nodes, truth.scale * (values - np.interp(c_range[0], nodes, values))


def _build_dimensionless_parameters(settings: RunSettings) -> dict[str, float]:
    law = FLUX_LAWS[settings.truth.law]
    values = asdict(settings.truth) | {"chi": settings.chi.value}
    return law.build_truth_parameters(**{name: values[name] for name in law.truth_bounds})
