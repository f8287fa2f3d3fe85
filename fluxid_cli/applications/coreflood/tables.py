"""Tables on the page of a core flood."""

from fluxid_cli.applications.coreflood.relperm_laws import FLUIDS
from fluxid_cli.report.labels import get_axis_label, get_unidentified_label
from fluxid_cli.report.pages import flux_table
from fluxid_cli.report.pages.blocks import Table
from fluxid_cli.results.result import Result


def build_relperm_table(result: Result) -> Table:
    """Tabulate both relative permeabilities, with their 90% bands, at round saturations."""
    curves = result["relperm"]
    c = flux_table.select_round_values(result["band"]["c"])
    columns = {get_axis_label(result, "c"): [f"{value:.12g}" for value in c]}
    for fluid in FLUIDS:
        band = {
            "c": curves["c"],
            "mean": curves[fluid],
            "q05": curves[f"{fluid}_q05"],
            "q95": curves[f"{fluid}_q95"],
        }
        columns[f"{fluid} fluid (90% band)"] = [
            mean if q05 == q95 else f"{mean} ({q05} to {q95})"
            for mean, q05, q95 in flux_table.format_band_values(c, band)
        ]
    columns[flux_table.BASIS_HEADING] = [
        "data" if is_identified else get_unidentified_label(result)
        for is_identified in flux_table.get_identified_mask(result, c)
    ]
    return Table.from_columns(columns)
