"""New terms and applications appear in the report without any change to it."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from fluxid_cli.report.figures.result_figures import draw_figure, render_figures
from fluxid_cli.report.pages.blocks import Table, Text
from fluxid_cli.report.pages.effective_settings import get_effective_settings
from fluxid_cli.report.pages.result_page import build_sections
from fluxid_cli.report.panel_images import PanelImages


def make_band(coordinate_name):
    values = np.linspace(0, 5, 11)
    return {coordinate_name: values, "mean": values**2, "q05": values**2 - 1, "q95": values**2 + 1}


def extend_result(result, groups=None, **metrics):
    """Return a copy of `result` with more groups, changed metrics and no stored plots."""
    return replace(
        result,
        groups={**result.groups, **(groups or {})},
        metrics=structs.replace(result.metrics, **metrics),
        plots={},
    )


def get_page_blocks(result):
    return {section.title: section.blocks for section in build_sections(result) if section.blocks}


def get_captions(blocks):
    return [block.caption for block in blocks if isinstance(block, PanelImages)]


@pytest.fixture
def flood_result(main_fit):
    """A fit with the field and the groups of a core flood."""
    relperm = {"c": np.linspace(0, 5, 11)}
    for fluid in ("injected", "displaced"):
        for suffix, value in [("", 0.5), ("_q05", 0.4), ("_q95", 0.6)]:
            relperm[fluid + suffix] = np.full(11, value)
    groups = {"relperm": relperm, "capillary": make_band("c")}
    return extend_result(main_fit, groups, field={"name": "coreflood", "core": True})


@pytest.mark.parametrize(("coordinate_name", "x_label"), [("c", "c [g/L]"), ("place", "z [m]")])
def test_group_with_a_band_is_drawn_under_its_name(main_fit, coordinate_name, x_label):
    band = make_band(coordinate_name)
    units = main_fit.metrics.units | {"sorbed_mass": {"name": "mg/g", "factor": 1.0}}
    figure = draw_figure(extend_result(main_fit, {"sorbed_mass": band}, units=units), "sorbed_mass")

    ax = figure.panels[0]
    assert figure.caption == "Sorbed mass"
    assert (ax.get_xlabel(), ax.get_ylabel()) == (x_label, "sorbed mass [mg/g]")
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), band["mean"])


def test_page_shows_a_new_term_after_the_flux_and_leaves_the_result_unchanged(main_fit):
    result = extend_result(main_fit, {"sorbed_mass": make_band("c")})
    captions = get_captions(get_page_blocks(result)["Flux"])
    assert captions[:2] == ["Posterior flux", "Wave speed"]
    assert captions[-1] == "Sorbed mass"
    assert not result.plots


def test_render_figures_returns_plots_and_files_without_storing_them(main_fit):
    result = replace(main_fit, config=main_fit.config | {"plots": "svg"}, plots={}, files={})
    plots, files = render_figures(result, [("main", draw_figure(result, None))])
    assert list(plots) == ["main"] and plots["main"].startswith(b"\x89PNG")
    assert list(files) == ["plots/main.svg"]
    assert not result.plots and not result.files


def test_application_supplies_figures_tables_and_the_definition_of_the_flux(flood_result):
    blocks = get_page_blocks(flood_result)
    (table,) = blocks["Relative permeabilities"]
    assert isinstance(table, Table) and table.rows[0][1].text == "0.50 (0.40 to 0.60)"
    assert isinstance(blocks["Flux"][0], Text) and "fractional flow" in blocks["Flux"][0].text

    flux, relperm, capillary, wave_speed, *_ = get_captions(blocks["Flux"])
    assert (flux, capillary, wave_speed) == ("Posterior flux", "Capillary pressure", "Wave speed")
    assert relperm.startswith("Relative permeabilities")
    assert draw_figure(flood_result, None).caption == relperm


def test_settings_omit_the_keys_that_the_application_does_not_use(main_fit, flood_result):
    assert "diffusion" in get_effective_settings(main_fit)
    assert "diffusion" not in get_effective_settings(flood_result)


@pytest.mark.parametrize("field_name", ["displacement", "coreflood"])
def test_application_adds_the_welge_tangent_to_the_flux_plot(main_fit, field_name):
    quantities = {"front_value": {"mean": 3.0, "q05": 2.9, "q95": 3.1, "unit": "g/L"}}
    result = extend_result(
        main_fit,
        field={"name": field_name, "core": field_name == "coreflood"},
        quantities=quantities,
    )
    lines = {line.get_label(): line for line in draw_figure(result, "flux").panels[0].lines}
    assert lines["Welge tangent"].get_xdata().tolist() == [0, 3]


def test_summary_without_figures_does_not_import_matplotlib():
    code = (
        "import sys, fluxid_cli.report.pages.result_page, "
        "fluxid_cli.applications.coreflood.application, fluxid_cli.applications.coreflood.tables; "
        "assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
