"""Building the result of a fit: its inputs, its iterations and its posterior."""

import numpy as np
from msgspec import structs

from fluxid_cli.config.settings import InferenceSettings
from fluxid_cli.estimation.history import IterationHistory
from fluxid_cli.fitted_model import FittedModel
from fluxid_cli.inference.scores import CredibleInterval
from fluxid_cli.model.dataset import Dataset
from fluxid_cli.model.model import Model
from fluxid_cli.model.noise import NoiseSummary
from fluxid_cli.model.observations import get_operator
from fluxid_cli.model.quantities import DerivedQuantity, compute_law_parameters
from fluxid_cli.model.units import Units, get_unit
from fluxid_cli.pde.solvers.viscous import ViscousSolver
from fluxid_cli.pde.terms import Curve, Diffusion, Flux
from fluxid_cli.results.result import Result
from fluxid_cli.results.serialization import (
    Variables,
    serialize_band,
    serialize_experiments,
    serialize_forecast,
    serialize_perturbation,
    split_chains,
)
from fluxid_cli.results.summary import DiffusionSummary, Estimate
from fluxid_cli.results.unit_conversion import add_converted, compute_error_factors
from fluxid_cli.variables import OBSERVATION, Variable

# Model error over noise at which neighbouring residuals correlate by 0.2. Above it, the data are
# not conditionally independent, so leave-one-out cross-validation would be biased.
_MAX_MODEL_ERROR_FOR_POINTWISE = 0.5
_TRANSFORM_STEP = 1 / 16  # of the central difference of an observation's inverse transform
_MODEL_DIMENSIONS = {"speed": "x/t"}  # a law's parameters are stored in model units


def add_inputs(result: Result, settings: InferenceSettings, dataset: Dataset) -> Result:
    """Add what is known before any inference."""
    result = result.set_metrics(
        law=None if settings.law == "free" else settings.law,
        field=None if settings.field.name == "none" else structs.asdict(settings.field),
        units=dataset.units,
        c_limits=dataset.c_limits,
    ).set_messages(
        experiments=[experiment.name for experiment in dataset.experiments],
        labels=dataset.labels,
        parse_log=list(dataset.parse_log) or None,
    )
    return add_converted(result, serialize_experiments(dataset.experiments))


def add_history(result: Result, model: Model, history: IterationHistory) -> Result:
    """Add the sampler's finished iterations, and the count of solves."""
    result = result.set_metrics(solves=model.solve_counter.solves)
    if not history.iterations:
        return result
    alpha, misfit, parameters, flux, predictions = map(
        np.array, zip(*history.iterations, strict=True)
    )
    iterates = {
        "parameter": Variable(np.array(history.parameter_labels), ("parameter",)),
        "datum": Variable(history.data_rows, ("datum",)),
        "node": Variable(model.flux_model.nodes, ("node",), "c"),
        "alpha": Variable(alpha, ("iteration",)),
        "misfit": Variable(misfit, ("iteration",)),
        "parameters": Variable(parameters, ("iteration", "member", "parameter")),
        "flux": Variable(flux, ("iteration", "member", "node"), "flux"),
        "predictions": Variable(predictions, ("iteration", "member", "datum"), OBSERVATION),
    }
    return add_converted(result, {"iterates": iterates})


def add_posterior(
    result: Result, fit: FittedModel, quantities: dict[str, DerivedQuantity]
) -> Result:
    """Add the posterior's arrays and metrics, and the application's `quantities`."""
    units, solver = fit.dataset.units, fit.problem.solver
    parameters = compute_law_parameters(fit.posterior)
    estimates = quantities | parameters
    error_factor = compute_error_factors(units, fit.observations.code.min(keepdims=True))[0]
    scores = {
        name: error_factor * score if "rmse" in name else score
        for name, score in fit.scores.items()
    }
    return add_converted(result, _serialize_posterior(fit)).set_metrics(
        parameters=_summarize_quantities(parameters, units),
        quantities=_summarize_quantities(quantities, units),
        from_prior=[name for name, q in estimates.items() if not q.is_identifiable] or None,
        scores={"misfit": fit.misfit, **scores},
        terms=[term.name for term in fit.posterior.ensemble.law.terms if type(term) is not Flux],
        speed=fit.model.flux_model.speed,
        algorithm=fit.samples.algorithm,
        sampler_statistics=fit.samples.statistics,
        cells=solver.cells if isinstance(solver, ViscousSolver) else None,
        sensor_width=float(np.median(fit.posterior.ensemble.sensor_width)),
        identifiable_intervals=fit.identifiable_intervals,
        prior_only=fit.prior_only_intervals,
        diffusion=_summarize_diffusion(fit),
        sensors=fit.sensors or None,
        noise=[_convert_noise(fit, summary) for summary in fit.problem.noise_summaries] or None,
        outliers=fit.outliers if fit.dataset.is_measured else None,
    )


def _serialize_posterior(fit: FittedModel) -> dict[str, Variables]:
    flux_model, ensemble = fit.model.flux_model, fit.posterior.ensemble
    grid, nodes = Variable(flux_model.grid, ("c",), "c"), flux_model.nodes
    flux = flux_model.evaluate_on_grid(ensemble.law.flux, ensemble.parameters)
    wave_speeds = np.gradient(ensemble.law.flux, nodes[1] - nodes[0], axis=1)
    groups = {
        "posterior": {
            "c": grid,
            "node": Variable(nodes, ("node",), "c"),
            "flux": Variable(flux, ("member", "c"), "flux"),
            "sensor_width": Variable(ensemble.sensor_width, ("member",), "x"),
            **_serialize_parameters(fit),
            **ensemble.law.serialize(),
        },
        "band": {
            **serialize_band(CredibleInterval.from_draws(flux), "c", "flux"),
            **_serialize_curve(Curve("c", nodes, wave_speeds, "speed"), grid, prefix="speed_"),
            "decided": Variable(fit.posterior.identifiable_mask, ("c",)),
        },
        "residuals": {"quantile": Variable(fit.predictive.quantiles, ("share",))},
    }
    for term in ensemble.law.terms:
        if (curve := term.get_curve(nodes)) and term.is_detected:
            groups[term.name] = _serialize_curve(curve, grid)
    for index, perturbation in ensemble.perturbations.items():
        if offsets := serialize_perturbation(perturbation, fit.model.experiments[index].scenario):
            groups[f"set_up_{index}"] = offsets
    chain_count = len(fit.samples.draws)
    groups = {name: split_chains(variables, chain_count) for name, variables in groups.items()}
    return groups | _serialize_log_likelihood(fit) | serialize_forecast(fit.predictive.forecast)


def _serialize_parameters(fit: FittedModel) -> Variables:
    dimensions = {name: p.dimension for name, p in fit.model.flux_model.get_parameters().items()}
    ensemble = fit.posterior.ensemble
    return {
        name: Variable(draws, ("member",), _MODEL_DIMENSIONS.get(dimension, dimension))
        for name, draws in ensemble.parameters.items()
        for dimension in [dimensions.get(name) or ensemble.parameter_dimensions.get(name, "")]
    }


def _serialize_curve(curve: Curve, grid: Variable, prefix: str = "") -> Variables:
    """Return the band of `curve` with its coordinate. A curve of c goes on the reporting grid."""
    band = CredibleInterval.from_draws(curve.draws)
    if curve.argument == "x":
        positions = Variable(curve.points, ("place",), "x")
        return {"place": positions} | serialize_band(band, "place", curve.dimension, prefix)
    band = CredibleInterval(*(np.interp(grid.values, curve.points, line) for line in band))
    return {"c": grid} | serialize_band(band, "c", curve.dimension, prefix)


def _serialize_log_likelihood(fit: FittedModel) -> dict[str, Variables]:
    model_error = fit.scores["model_error_over_noise"]
    if fit.model.noise_model.model_error and model_error > _MAX_MODEL_ERROR_FOR_POINTWISE:
        return {}
    pointwise = fit.predictive.log_likelihood.astype(np.float32)
    has_all_draws = len(pointwise) == len(fit.posterior.ensemble)
    variables = {
        "datum": Variable(np.flatnonzero(~fit.observations.held_out), ("datum",)),
        "value": Variable(pointwise, ("member", "datum")),
    }
    chain_count = len(fit.samples.draws) if has_all_draws else 1
    return {"log_likelihood": split_chains(variables, chain_count)}


def _summarize_quantities(
    quantities: dict[str, DerivedQuantity], units: Units | None
) -> dict[str, Estimate] | None:
    estimates = {}
    for name, quantity in quantities.items():
        unit = get_unit(units, quantity.dimension)
        mean, q05, q95 = map(float, CredibleInterval.from_draws(quantity.draws * unit["factor"]))
        estimates[name] = Estimate(mean=mean, q05=q05, q95=q95, unit=unit["name"])
    return estimates or None


def _summarize_diffusion(fit: FittedModel) -> DiffusionSummary | None:
    if not (diffusion := fit.posterior.ensemble.law.get_term(Diffusion)):
        return None
    draws = fit.model.flux_model.average_over_range(diffusion.table)
    mean, q05, q95 = map(float, CredibleInterval.from_draws(draws))
    return DiffusionSummary(probability=diffusion.probability, mean=mean, q05=q05, q95=q95)


def _convert_noise(fit: FittedModel, summary: NoiseSummary) -> NoiseSummary:
    """Convert a group's noise to the reported unit. A transformed one is taken at its median."""
    data = fit.observations
    for code in np.unique(data.code) if fit.dataset.units else ():
        if (operator := get_operator(code)).noise_group == summary["data"]:
            median = np.median(data.value[data.code == code])
            low, high = operator.invert_transform(median + np.array([-1, 1]) * _TRANSFORM_STEP)
            slope = float(f"{(high - low) / (2 * _TRANSFORM_STEP):.6g}")  # exactly 1 if linear
            factor = get_unit(fit.dataset.units, operator.dimension)["factor"]
            return summary | {"scale": summary["scale"] * (factor * slope)}
    return summary
