from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.transforms import Bbox
from pypdf import PdfReader
from samples import QUICK_FIT, QUICK_RUN, simulate_road

from fluxid_cli import fit, run
from fluxid_cli.formatting import format_interval_numbers
from fluxid_cli.report.figures.canvas import use_figure_style
from fluxid_cli.report.figures.sweep_figures import draw_sweep_figures
from fluxid_cli.results.sweep_directory import JobRecord


def get_visible_tick_labels(axis):
    low, high = sorted(axis.get_view_interval())
    ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
    return [label for position, label in ticks if low <= position <= high]


def assert_no_overlap(figure):
    """Assert that all axes, texts and legends lie inside the figure and apart from each other."""
    with use_figure_style():
        FigureCanvasAgg(figure).draw()
        colorbars = [colorbar for ax in figure.panels for colorbar in ax.child_axes]
        artists = [*figure.texts]
        for ax in [*figure.panels, *colorbars]:
            artists += [ax, ax.xaxis.label, ax.yaxis.label]
            artists += get_visible_tick_labels(ax.xaxis) + get_visible_tick_labels(ax.yaxis)
            if ax.get_legend():
                artists.append(ax.get_legend())
        boxes = [(artist, artist.get_window_extent()) for artist in artists]
    boxes = [(artist, box) for artist, box in boxes if box.width > 1 and box.height > 1]
    for artist, box in boxes:
        assert Bbox.union([box, figure.bbox]).bounds == pytest.approx(figure.bbox.bounds), artist
    for (first, first_box), (second, second_box) in combinations(boxes, 2):
        assert not first_box.padded(-1).overlaps(second_box.padded(-1)), (first, second)


def get_legend_labels(figure):
    return [text.get_text() for text in figure.panels[0].get_legend().get_texts()]


def test_long_labels_do_not_overlap_and_large_positions_stay_distinct(working_directory):
    t, x, c = simulate_road()
    columns = {
        "seconds since 1970, by the logger's own clock and uncorrected [s]": t + 1.7e9,
        "x [m]": x + 2e6,
        "c" + " of the lane" * 6: c * 1e-6,
    }
    result = fit(columns, QUICK_FIT)
    for name in ("flux", "fit", "space_time", "wave_speeds", "flux_iterations"):
        assert_no_overlap(result.plot(name))

    labels = [label for label in get_legend_labels(result.plot("fit")) if label.startswith("x =")]
    assert len(labels) >= 3
    assert all(label.endswith(" m") for label in labels)
    assert {float(label.split()[2]) for label in labels} <= set((x + 2e6).round(1))


def test_every_marker_style_has_a_legend_entry(main_run):
    fit_labels = set(get_legend_labels(main_run.plot("fit")))
    flux_labels = set(get_legend_labels(main_run.plot()))
    assert {"readings", "mean", "90% band", "held out"} <= fit_labels
    assert {"truth", "prior only", "histogram of c"} <= flux_labels


def test_sweep_labels_omit_common_directories_and_do_not_overlap(main_run):
    paths = [
        f"/data/campaign/{site}/a long name that they all end in/readings.csv" for site in "abc"
    ]
    jobs = [
        (JobRecord(i, {"file": path}, metrics={"error": i}), main_run)
        for i, path in enumerate(paths)
    ]
    with use_figure_style():
        flux_figure, score_figure = draw_sweep_figures(["file"], jobs, {})

    legend_prefixes = [label[:7] for label in get_legend_labels(flux_figure)[:3]]
    tick_prefixes = [text.get_text()[:2] for text in score_figure.panels[0].get_yticklabels()]
    assert legend_prefixes == ["file=a/", "file=b/", "file=c/"]
    assert tick_prefixes == ["a/", "b/", "c/"]
    assert_no_overlap(flux_figure)
    assert_no_overlap(score_figure)


def test_sweep_score_axis_shows_the_unit(main_run):
    units = {"held_out_rmse": "g/L"}
    jobs = [
        (JobRecord(i, {"noise": i}, metrics={"held_out_rmse": 0.1}, units=units), main_run)
        for i in range(2)
    ]
    with use_figure_style():
        _, score_figure = draw_sweep_figures(["noise"], jobs, {})
    assert score_figure.panels[0].get_ylabel() == "Held-out RMSE [g/L]"


def test_plots_key_selects_pdf_or_svg(working_directory):
    pdf_directory = run(QUICK_RUN.split(), plots="pdf").folder / "plots"
    svg_directory = run(QUICK_RUN.split(), plots="svg").folder / "plots"
    assert "posterior mean" in PdfReader(pdf_directory / "flux.pdf").pages[0].extract_text()
    assert "<svg" in (svg_directory / "flux.svg").read_text()
    assert (svg_directory / "flux.png").exists()


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ((4175.3, 4136.2, 4211.9), ["4175", "4136", "4212"]),
        ((1.000021, 1.000011, 1.000034), ["1.000021", "1.000011", "1.000034"]),
        ((-0.001, -0.5, 0.5), ["0.0", "-0.5", "0.5"]),
        ((3.21e-9, 3.1e-9, 3.333e-9), ["3.21e-09", "3.1e-09", "3.33e-09"]),
        ((2, 2, 2), ["2", "2", "2"]),
        ((np.inf, 1, np.inf), ["inf", "1", "inf"]),
    ],
)
def test_interval_is_rounded_to_the_second_digit_of_its_width(numbers, expected):
    assert format_interval_numbers(*numbers) == expected
