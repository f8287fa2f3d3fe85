"""A core flood's curves in its result: their bands, and a table for a reservoir simulator."""

import numpy as np

from fluxid_cli.applications.coreflood.relperm_laws import FLUIDS
from fluxid_cli.applications.coreflood.relperm_model import (
    APPARENT_RESIDUAL,
    RelativePermeabilityModel,
)
from fluxid_cli.applications.coreflood.two_phase import TwoPhaseProperties
from fluxid_cli.arrays import Floats
from fluxid_cli.fitted_model import FittedModel
from fluxid_cli.inference.scores import CredibleInterval
from fluxid_cli.model.units import get_unit
from fluxid_cli.results.export import encode_columns
from fluxid_cli.results.result import Result
from fluxid_cli.results.serialization import serialize_band, split_chains
from fluxid_cli.results.unit_conversion import add_converted
from fluxid_cli.variables import Variable

_SWOF_STRIDE = 2  # over the reporting grid, which gives 101 rows


def add_flood_results(result: Result, fit: FittedModel) -> Result:
    """Add the groups `relperm` and `capillary`, their files, and the summary's `core`."""
    from fluxid_cli.data.io.units import get_conversion_factor  # the loader has imported it

    grid = Variable(fit.model.flux_model.grid, ("c",), "c")
    bands, draws = {"c": grid}, {}
    for fluid, curves in compute_relperm_draws(fit).items():
        draws[f"{fluid}_permeability"] = Variable(curves, ("member", "c"))
        lines = zip(("", "_q05", "_q95"), CredibleInterval.from_draws(curves), strict=True)
        bands |= {fluid + suffix: Variable(line, ("c",)) for suffix, line in lines}
    groups = {"relperm": bands, "posterior": split_chains(draws, len(fit.samples.draws))}
    # A flood's flux is a fractional flow, so it has no dimension.
    node_flux = result["posterior"].variables["node_flux"]
    groups["posterior"]["node_flux"] = node_flux._replace(dimension="")
    if capillary_band := _compute_capillary_band(fit):
        groups["capillary"] = {"c": grid} | serialize_band(capillary_band, "c", "pressure")
    result = add_converted(result, groups)

    water = fit.dataset.properties.water
    bar_factor = get_conversion_factor(get_unit(fit.dataset.units, "pressure")["name"], "bar")
    files = {
        "relperm.csv": encode_columns(result["relperm"]),
        "swof.inc": encode_swof(result, water, bar_factor),
    }
    return result.add_files(files).set_metrics(
        extras={"core": {"water": water, "bars": bar_factor}}
    )


def compute_relperm_draws(fit: FittedModel) -> dict[str, Floats]:
    """Return each fluid's relative permeability (draws, grid)."""
    ensemble = fit.posterior.ensemble
    injected, displaced = _get_flux_model(fit).compute_relative_permeabilities(
        ensemble.law, ensemble.parameters
    )
    # Only rounding could make them non-monotone.
    curves = np.maximum.accumulate(injected, axis=1), np.minimum.accumulate(displaced, axis=1)
    return dict(zip(FLUIDS, curves, strict=True))


def encode_swof(result: Result, water: str, bar_factor: float) -> bytes:
    """Return the mean curves as Eclipse's keyword SWOF, in METRIC units.

    Args:
        water: Which fluid is water: `injected` or `displaced`.
        bar_factor: The result's unit of pressure, in bar.
    """
    c, injected, displaced = (result["relperm"][name][::_SWOF_STRIDE] for name in ("c", *FLUIDS))
    pc = bar_factor * (
        result["capillary"]["mean"][::_SWOF_STRIDE] if "capillary" in result else 0 * c
    )
    rows = np.column_stack([c, injected, displaced, pc])
    if water == "displaced":
        rows = np.column_stack([1 - c, displaced, injected, -pc])[::-1]
    rows[:, 1:3] = rows[:, 1:3].clip(0, 1)
    header = [
        f"-- Posterior mean curves, from fluxid. Water is the {water} fluid.",
        "--         Sw            krw           krow     Pcow (bar)",
    ]
    body = ["  ".join(f"{value + 0.0:13.7g}" for value in row) for row in rows]
    return "\n".join([*header, "SWOF", *body, "/", ""]).encode()


def _compute_capillary_band(fit: FittedModel) -> CredibleInterval | None:
    flux_model, ensemble = _get_flux_model(fit), fit.posterior.ensemble
    pc = ensemble.law.require_term(TwoPhaseProperties).capillary_pressure
    if not pc.any():
        return None
    # Past the residual saturation the table serves only the solver, so its last value is held.
    is_mobile = flux_model.normalize_saturation(ensemble.parameters[APPARENT_RESIDUAL]) < 1
    last = np.take_along_axis(pc, is_mobile.sum(axis=1, keepdims=True), axis=1)
    return CredibleInterval.from_draws(flux_model.interpolate_to_grid(np.maximum(pc, last)))


def _get_flux_model(fit: FittedModel) -> RelativePermeabilityModel:
    assert isinstance(fit.model.flux_model, RelativePermeabilityModel)
    return fit.model.flux_model
