"""Reproductions of the paper's figures. `conf/paper.yaml` lists the panels of each."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from string import ascii_lowercase
from typing import NamedTuple

from matplotlib.axes import Axes

from fluxid_cli.config.settings import PaperFigure, PaperSettings
from fluxid_cli.errors import require
from fluxid_cli.report.figures import data_panels, flux_panels
from fluxid_cli.report.figures.canvas import (
    BLACK,
    GREEN,
    PURPLE,
    SERIES_COLORS,
    NamedFigures,
    PanelFigure,
)
from fluxid_cli.report.figures.sweep_figures import draw_family_figure
from fluxid_cli.report.labels import ENSEMBLE_TITLES
from fluxid_cli.results.comparisons import FluxFamily, ReferenceSolution
from fluxid_cli.results.result import Result
from fluxid_cli.results.scenario_text import format_coordinate

PaperRuns = dict[str, dict[str, Result]]  # by experiment, and then by ensemble

_PER_ENSEMBLE_PANEL_TYPES = ("band", "sensors", "fronts")  # repeated for each ensemble
_SAMPLER_INDEPENDENT_PANEL_TYPES = ("envelopes", "profiles", "prior", "seen", "state")
_SCHEDULE_FOOTNOTE = (
    "“Equal steps” is our reading of the paper, which does not give α: 5 equal steps of 100 "
    "members. “Default” takes 16 shrinking steps, of 500 members unless the panel names a number. "
    "Each shows the seed with the median error."
)


class _Panel(NamedTuple):
    type: str
    experiment: str
    ensemble: str

    @property
    def depends_on_sampler(self) -> bool:
        return self.type not in _SAMPLER_INDEPENDENT_PANEL_TYPES


def draw_paper_figures(
    settings: PaperSettings,
    runs: PaperRuns,
    references: dict[str, ReferenceSolution],
    family: FluxFamily | None,
) -> NamedFigures:
    """Yield each figure of `settings.figures`, and then the family of fluxes if there is one.

    Args:
        runs: The run to show for each experiment and ensemble.
        references: The solution with the true flux, by experiment.
    """
    for name, layout in settings.figures.items():
        yield name, _draw_figure(layout, settings.titles, runs, references)
    if family:
        yield "family", draw_family_figure(family, "Question (iv). Family of fluxes over χ")


def _draw_figure(
    layout: PaperFigure,
    titles: dict[str, str],
    runs: PaperRuns,
    references: dict[str, ReferenceSolution],
) -> PanelFigure:
    rows = [[panel for entry in row for panel in _parse_panels(entry, runs)] for row in layout.rows]
    column_count = max(1, *map(len, rows))
    grid = [row[i] if i < len(row) else None for row in rows for i in range(column_count)]
    figure = PanelFigure(len(grid), column_count, plot_height=1.9, panel_width=3.4)
    letters = _generate_panel_letters()
    for ax, panel in zip(figure.panels, grid, strict=True):
        if panel is None:
            ax.set_visible(False)
            continue
        run = runs[panel.experiment][panel.ensemble]
        if panel.type in _REFERENCE_DRAWERS:
            _REFERENCE_DRAWERS[panel.type](ax, run, references[panel.experiment])
        else:
            _RUN_DRAWERS[panel.type](ax, run)
        title = titles.get(panel.experiment, panel.experiment)
        subtitle = _format_subtitle(panel, run, ax.get_title())
        ax.set_title(f"({next(letters)}) {title}\n{subtitle}".strip())

    heading = layout.title
    if any(panel.depends_on_sampler for row in rows for panel in row):
        heading += f"\n{_SCHEDULE_FOOTNOTE}"
    return figure.apply_layout(caption=heading, heading=heading)


def _parse_panels(entry: str, runs: PaperRuns) -> list[_Panel]:
    """Return the panels of one entry of a figure's layout, which reads `TYPE EXPERIMENT`."""
    panel_type, _, experiment = entry.partition(" ")
    known_types = [*_RUN_DRAWERS, *_REFERENCE_DRAWERS]
    expected = f"panels of the types {', '.join(known_types)}"
    require(panel_type in known_types, "figures", expected, panel_type)
    ensembles = list(runs.get(experiment, ()))
    if panel_type not in _PER_ENSEMBLE_PANEL_TYPES:
        ensembles = ensembles[:1]
    return [_Panel(panel_type, experiment, ensemble) for ensemble in ensembles]


def _format_subtitle(panel: _Panel, run: Result, drawn_title: str) -> str:
    parts = []
    if panel.depends_on_sampler:
        if run.config["method"]["name"] == "mcmc":
            parts.append("random walk")
        else:
            parts.append(ENSEMBLE_TITLES.get(panel.ensemble, panel.ensemble))
    if panel.type == "band":
        parts.append(f"error {run.scores['error']:.1%}")
    if drawn_title:
        parts.append(drawn_title)
    return ", ".join(parts)


def _generate_panel_letters() -> Iterator[str]:
    """Yield a, b, ..., z, aa, bb, ..."""
    return (letter * length for length in count(1) for letter in ascii_lowercase)


def _draw_envelopes(ax: Axes, run: Result, reference: ReferenceSolution) -> None:
    c, flux = run["truth"]["c"], run["truth"]["flux"]
    ax.plot(c, flux, color=BLACK, label="flux")
    for vertices, color, label in [
        (reference.lower_envelope, GREEN, "lower convex envelope"),
        (reference.upper_envelope, PURPLE, "upper concave envelope"),
    ]:
        ax.plot(c[vertices], flux[vertices], "--", color=color, lw=1.1, label=label)
    ax.set(xlabel="c", ylabel="f(c)")


def _draw_profiles(ax: Axes, run: Result, reference: ReferenceSolution) -> None:
    colors = [BLACK, *SERIES_COLORS]
    for (t, profile), color in zip(reference.profiles.items(), colors, strict=False):
        label = format_coordinate("t", t, run.metrics.units, digits=6)
        ax.plot(reference.x, profile, color=color, lw=1.1, label=label)
    ax.set(xlabel="x", ylabel="c")


# By the panel type that `conf/paper.yaml` names.
_REFERENCE_DRAWERS = {"envelopes": _draw_envelopes, "profiles": _draw_profiles}
_RUN_DRAWERS: dict[str, Callable[[Axes, Result], None]] = {
    "prior": partial(flux_panels.draw_ensemble, iteration=0),
    "first": partial(flux_panels.draw_ensemble, iteration=1),
    "third": partial(flux_panels.draw_ensemble, iteration=3),
    "final": partial(flux_panels.draw_ensemble, iteration=-1),
    "band": flux_panels.draw_flux_band,
    "seen": flux_panels.draw_value_histogram,
    "sensors": data_panels.draw_sensor_series,
    "fronts": data_panels.draw_other_series,
    "misfit": data_panels.draw_misfit_history,
    "state": data_panels.draw_initial_state,
}
