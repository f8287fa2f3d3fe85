"""Completing results of format 1 that lack `checks`, or the dimensions of their arrays.

Version 0.1.0 also stored no `trust`; `hdf5.load_result` concludes such a result as it reads it.
"""

import re
from typing import Any

from fluxid_cli.pde.boundary_conditions import BoundaryType
from fluxid_cli.variables import OBSERVATION, OBSERVATION_COORDINATE, OBSERVATION_ERROR, Group
from fluxid_cli.verdict import Severity

# Without `trust`, only its wording tells that a warning made the result unreliable.
_ERROR_WORDING = re.compile("[Dd]o not trust|too few for a band|too narrow for these fluxes")

# A pattern of `group/variable`, and its dimension. The first that matches applies.
_DIMENSIONS = {
    r".*/(c|node|c_range|beside|initial_levels)|set_up_\d+/(initial|left|right)": "c",
    r".*/(place|domain|initial_edges|sensor_width|sensors|next_sensor)|driving_data/where": "x",
    r".*/(t|start|(left|right|rate)_edges)": "t",
    r"driving_data/value": "c",
    r"observed_data/where": OBSERVATION_COORDINATE,
    r"predictions/scale": OBSERVATION_ERROR,
    r"(observed_data|posterior_predictive|truth)/value|iterates/predictions": OBSERVATION,
    r"predictions/(mean|q05|q95)": OBSERVATION,
    r".*/flux|(band|comparison)/(mean|q05|q95)|design/width_.*": "flux",
    r"band/speed_.*": "speed",
    r"posterior/node_flux": "c*x/t",
    r".*/(node_)?diffusion|diffusion/.*": "diffusion",
    r"posterior/source|source/.*": "source",
    r"capillary/.*": "pressure",
    r"posterior/node_capillary": "model_pressure",
    r"posterior/node_resistance": "model_pressure*t/x^2",
    r"scenario_\d+/(left|right)_levels": "c",
    r"scenario_\d+/rate_levels": "x/t",
    # The parameters of the named laws and of compression, which are stored in model units.
    r"posterior/(speed|free_speed|wave_speed|v0)": "x/t",
    r"posterior/(jam_density|c_max|compression_from)": "c",
    r"posterior/k": "1/c",
}


def migrate_group(group_name: str, group: Group) -> Group:
    """Return `group` with the dimension of each array, inferred from its name."""
    dimensions = {name: _infer_dimension(f"{group_name}/{name}") for name in group}
    if "node_resistance" in group:  # a core flood, whose flux is a fractional flow
        dimensions["node_flux"] = ""
    for side, boundary_type in zip(("left", "right"), group.get("end_kind", ()), strict=False):
        if boundary_type == BoundaryType.PRESCRIBED_FLUX:
            dimensions[f"{side}_levels"] = "c*x/t"
    return Group({n: v._replace(dimension=dimensions[n]) for n, v in group.variables.items()})


def _infer_dimension(path: str) -> str:
    return next((d for pattern, d in _DIMENSIONS.items() if re.fullmatch(pattern, path)), "")


def migrate_summary(summary: dict[str, Any]) -> dict[str, Any]:
    """Return `summary` with `checks`, made from its warnings and notes if it has none."""
    if "checks" in summary:
        return summary

    def get_severity(warning: str) -> Severity:
        if "trust" in summary:
            is_error = summary["trust"] == "unreliable" and warning in summary["verdict"]
        else:
            is_error = bool(_ERROR_WORDING.search(warning))
        return Severity.ERROR if is_error else Severity.WARNING

    findings = [(get_severity(warning), warning) for warning in summary.get("warnings", [])]
    findings += [(Severity.NOTE, note) for note in summary.get("notes", [])]
    checks = [{"code": "unclassified", "severity": s, "message": text} for s, text in findings]
    if "trust" not in summary and summary["command"] not in ("run", "fit", "predict"):
        summary = summary | {"outcome": summary.get("verdict")}  # what it then meant
    return summary | {"checks": checks}
