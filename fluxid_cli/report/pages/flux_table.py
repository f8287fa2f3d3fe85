"""The flux as a table and as a lookup form, and the text that explains both."""

import math

import numpy as np

from fluxid_cli.application import get_result_application
from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.formatting import format_interval_numbers
from fluxid_cli.report.labels import get_axis_label, get_unidentified_label
from fluxid_cli.report.pages.blocks import FluxLookup, Table
from fluxid_cli.results.result import Result
from fluxid_cli.results.scenario_text import format_coordinate

BASIS_HEADING = "basis"  # of the column that says what determines each row

_MIN_ROW_COUNT = 8  # heuristic
_STEP_MANTISSAS = (10, 5, 2.5, 2, 1)  # of the step in c between rows
_STEP_TOLERANCE = 1e-9  # in steps: allows for rounding error at the ends of the range
_ZERO_TOLERANCE = 1e-12  # relative to the largest value: anything smaller is rounding error
_BAND_VARIABLES = ("mean", "q05", "q95")


def explain_flux(result: Result) -> list[str]:
    """Return paragraphs that define f, its band, and the shaded intervals of its plots."""
    definition = get_result_application(result).describe_flux(result) or _describe_flux(result)
    paragraphs = [f"{definition} The band is the pointwise 90% credible interval of f."]
    if result.metrics.prior_only:
        basis = "the functional form of the law" if result.metrics.law else "the prior"
        paragraphs.append(
            f"“{get_unidentified_label(result).capitalize()}”, grey in the plots, marks intervals "
            "of c in which the readings are insensitive to the shape of f, because c never took "
            "those values or crossed them only in a shock. There the curve and its band follow "
            f"from {basis} and from the adjacent intervals."
        )
    return paragraphs


def build_flux_table(result: Result) -> Table:
    """Tabulate the mean flux and its 90% band at round values of c."""
    band = result["band"]
    c = select_round_values(band["c"])
    rows = format_band_values(c, band)
    return Table.from_columns(
        {
            get_axis_label(result, "c"): [f"{value:.12g}" for value in c],
            get_axis_label(result, "flux"): [mean for mean, _, _ in rows],
            "90% band": ["" if q05 == q95 else f"{q05} to {q95}" for _, q05, q95 in rows],
            BASIS_HEADING: _classify_basis(result, c),
        }
    )


def build_flux_lookup(result: Result) -> FluxLookup:
    """Return the form that gives the flux at any c. It starts at the table's middle row."""
    band = result["band"]
    table_c = select_round_values(band["c"])
    data = {
        "cMin": band["c"][0],
        "cMax": band["c"][-1],
        "initialC": float(f"{table_c[table_c.size // 2]:.12g}"),
        "band": [band[name].tolist() for name in _BAND_VARIABLES],
        "basis": _classify_basis(result, band["c"]),
    }
    return FluxLookup(get_axis_label(result, "c"), get_axis_label(result, "flux"), data)


def select_round_values(grid: Floats) -> Floats:
    """Return the multiples of a round step that lie within the range of an increasing `grid`."""
    low, high = grid[0], grid[-1]
    magnitude = 10.0 ** math.floor(math.log10((high - low) / _MIN_ROW_COUNT))
    steps = (mantissa * magnitude for mantissa in _STEP_MANTISSAS)
    step = next(step for step in steps if (high - low) / step >= _MIN_ROW_COUNT - _STEP_TOLERANCE)
    first_multiple = math.ceil(low / step - _STEP_TOLERANCE)
    last_multiple = math.floor(high / step + _STEP_TOLERANCE)
    return step * np.arange(first_multiple, last_multiple + 1)


def format_band_values(c: Floats, band: dict[str, Floats]) -> list[list[str]]:
    """Interpolate `band`, and return its formatted [mean, q05, q95] at each value of `c`."""
    curves = np.array([np.interp(c, band["c"], band[name]) for name in _BAND_VARIABLES])
    curves[abs(curves) < _ZERO_TOLERANCE * abs(curves).max()] = 0  # where a constraint fixes 0
    return [format_interval_numbers(*values) for values in curves.T.tolist()]


def get_identified_mask(result: Result, c: Floats) -> Mask:
    """Return whether the data identify the flux at each value of `c`."""
    return np.interp(c, result["band"]["c"], result["band"]["decided"]) >= 0.5


def _describe_flux(result: Result) -> str:
    """Return the sentence that states whether f is absolute, or known only up to a constant."""
    band = result["band"]
    metrics = result.metrics
    c_min = band["c"][0]
    has_physical_zero = c_min == 0 and (metrics.law or metrics.field or metrics.has_flows)
    if band["mean"][0] or has_physical_zero:
        return "f is the absolute flux, positive towards larger x."
    origin = format_coordinate("c", c_min, metrics.units, digits=4)
    return (
        f"f is relative to its value at {origin}, which is set to zero, because readings of c "
        "determine f only up to a constant. It is positive towards larger x."
    )


def _classify_basis(result: Result, c: Floats) -> list[str]:
    """Return what determines the flux at each `c`: a constraint, the data, or the prior or law."""
    band = result["band"]
    widths = np.interp(c, band["c"], band["q95"] - band["q05"])
    is_fixed = widths <= _ZERO_TOLERANCE * abs(band["mean"]).max()
    conditions = [is_fixed, get_identified_mask(result, c)]
    return np.select(conditions, ["fixed", "data"], get_unidentified_label(result)).tolist()
