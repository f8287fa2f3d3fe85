import io
import re
import shlex
import shutil
from contextlib import chdir

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader
from samples import QUICK_FIT, QUICK_RUN, simulate_road

from fluxid_cli import design, fit, load
from fluxid_cli.cli.main import run_cli
from fluxid_cli.commands.report import write_report

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
OFFLINE_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def sweep_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sweep")
    with chdir(directory):
        run_cli(f"run -m chi=-5,20,100 noise=0.03,0.04,1e9 {QUICK_RUN} hydra.sweep.dir=.".split())
    (directory / "1" / "result.h5").write_bytes(b"damaged")
    shutil.rmtree(directory / "3")
    return directory


@pytest.fixture
def open_report():
    """Open a directory's report, and assert that it loads with no error and no other request."""
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=CHROMIUM, args=OFFLINE_ARGUMENTS
        ).new_page()
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("pageerror", lambda error: events.append(str(error)))

        def open_checked(directory):
            url = write_report(directory)[0].as_uri()
            page.goto(url)
            assert events == [url]
            events.clear()
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 300)")
            return page

        yield open_checked


def get_table_cells(page, heading):
    rows = page.locator(f"section:has(h2:text-is('{heading}')) tr").all_inner_texts()
    return [row.split("\t") for row in rows]


def get_printed_text(page):
    text = " ".join(pdf_page.extract_text() for pdf_page in PdfReader(io.BytesIO(page.pdf())).pages)
    return re.sub(r"\s", "", text)


def test_page_starts_with_the_verdict_and_ends_with_the_effective_settings(open_report, main_run):
    page = open_report(main_run.folder)
    assert f"off by {main_run.scores['error']:.1%}" in page.inner_text("h1 + section .sound")
    headings = ["Flux", "Goodness of fit", "Diagnostics", "Effective settings"]
    assert page.locator("h2").all_inner_texts() == headings
    settings = page.inner_text("pre")
    assert "value: 200" in settings and "steps: 16" in settings
    assert not re.search("null|laws|concave|plots", settings)
    assert "relative to its value at c = 0" in page.inner_text("body")


def test_flux_table_and_lookup_match_the_posterior(open_report, main_fit):
    page = open_report(main_fit.folder)
    header, *rows = get_table_cells(page, "Flux")
    assert header[:2] == ["c [g/L]", "flux f [g/L · m/s]"] and len(rows) >= 8
    for c, mean, band, _ in rows[1:-1]:
        draws = main_fit.flux_at([float(c)])
        low, high = map(float, band.split(" to "))
        expected = [draws.mean(), *np.quantile(draws, [0.05, 0.95])]
        assert [float(mean), low, high] == pytest.approx(expected, abs=(high - low) / 8)
    c = 0.3777 * main_fit.c[-1]
    page.fill("input[type=number]", str(c))
    displayed_flux = float(page.inner_text("output").split()[0])
    assert displayed_flux == pytest.approx(
        main_fit.flux_at([c]).mean(), abs=main_fit.flux_at([c]).std()
    )
    page.fill("input[type=number]", "1e9")
    assert "outside" in page.inner_text("output")
    assert not re.search("steps|ratio|columns", page.inner_text("pre >> nth=-1"))


def test_terminal_page_and_summary_share_a_verdict_that_derived_results_inherit(
    open_report, fluxid, working_directory
):
    output = fluxid("run ensemble=paper ensemble.steps=1 chi=-200 plots=false hydra.run.dir=bad")[1]
    source = load("bad")
    verdict = source.summary["verdict"]
    assert source.summary["trust"] == "unreliable" and verdict in output
    assert re.search(r"misfit is .* largest .* from t = .* Try method=smc", verdict)
    assert open_report(working_directory / "bad").inner_text(".unreliable strong") == verdict
    for derived in (
        source.predict(plots=False),
        design(source, "design.candidates=20", plots=False),
    ):
        assert (
            derived.messages.trust == "unreliable"
            and "From the source: The final" in derived.messages.verdict
        )


def test_design_page_lists_the_layout_and_a_runnable_command(
    open_report, fluxid, main_fit, working_directory
):
    directory = working_directory / "a directory's name"
    proposal = design(main_fit, "design.candidates=20", {"hydra.run.dir": directory}, plots=False)
    page = open_report(directory)
    scenario = proposal["scenario_0"]
    rows = dict(get_table_cells(page, "Proposed experiment"))
    assert rows["Layer 2"] == "c = {:g} g/L from x = {:g} to {:g} m".format(
        scenario["initial_levels"][1], *scenario["initial_edges"][:2]
    )
    assert re.fullmatch(r"read every [\d.]+ s", rows["Interval"]) and rows["Duration"][-1] == "s"
    arguments = shlex.split(page.inner_text("pre >> nth=0"))
    assert run_cli([*arguments[1:], "plots=false", "ensemble.size=40", "hydra.run.dir=tried"]) == 0
    assert load("tried").config["observations"]["sensors"] == proposal["design"]["sensors"].tolist()


def test_forecast_page_lists_the_scenario_and_the_predictions(
    open_report, main_run, working_directory
):
    (low, high), *_ = main_run.metrics.prior_only
    middle = round((low + high) / 2, 2)
    forecast = main_run.predict(f"init.levels=[1,{middle}]", "init.edges=[5]", horizon=0.5)
    page = open_report(forecast.folder)
    assert dict(get_table_cells(page, "Scenario"))["Layer 2"] == f"c = {middle} from x = 5 to 10"
    assert f"initial state, c = {middle}, lies where the data" in page.inner_text(".doubtful")
    last_value = float(get_table_cells(page, "Forecast")[-1][-1].split()[0])
    assert last_value == pytest.approx(forecast["predictions"]["mean"][-1], abs=0.01)
    assert main_run.predict("init.levels=[1,0]", "init.edges=[5]").messages.trust == "sound"


def test_sweep_report_gives_the_cause_of_each_omitted_job(sweep_directory):
    damaged, failed, missing, *_ = write_report(sweep_directory)[1]
    assert damaged.startswith("Job 1 is damaged") and missing.startswith("Job 3 is missing")
    assert failed.startswith("Job 2 failed: noise.sigma: expected")


def test_sweep_rows_are_sortable_and_link_to_their_jobs(open_report, sweep_directory):
    page = open_report(sweep_directory)
    assert "4 of 9 jobs finished" in page.inner_text("h1 + section .unreliable")
    for expected in (["-5", "20", "100"], ["100", "20", "-5"]):
        page.click("th:has-text('chi')")
        assert page.locator("#jobs td:nth-child(2)").all_inner_texts()[::3] == expected
    page.click("a:text-is('4')")
    job = page.locator(":target")
    assert (
        load(sweep_directory / "4").messages.verdict in job.inner_text()
        and job.locator("img").count()
    )
    assert "sigma: 0.04" in job.locator("pre").inner_text()


def test_sweep_of_forecasts_has_their_table_and_figure(
    open_report, fluxid, main_run, working_directory
):
    fluxid("predict -m", main_run.folder, "horizon=0.2,2 plots=false hydra.sweep.dir=ahead")
    page = open_report(working_directory / "ahead")
    header, *rows = get_table_cells(page, "Jobs")
    minima = [float(row[header.index("final min c")]) for row in rows]
    assert minima[0] < 0.35 < 0.45 < minima[1] and page.locator("img[alt*=forecasts]").count() == 2


def test_printed_page_contains_every_cell(open_report, sweep_directory):
    page = open_report(sweep_directory)
    printed_text = get_printed_text(page)
    for row in get_table_cells(page, "Jobs")[1:]:
        assert re.search(
            ".{0,30}".join(re.escape(cell.replace(" ", "")) for cell in row if cell), printed_text
        )


def test_narrow_viewport_stacks_panels_without_horizontal_scrolling(
    open_report, sweep_directory, main_fit
):
    for directory in (sweep_directory, main_fit.folder):
        page = open_report(directory)
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        scale_factors = page.evaluate("[...document.images].map(i => i.width / i.naturalWidth)")
        assert min(scale_factors) * 9 / 72 * 160 > 9  # a 9-point legend at 160 dpi, in pixels


@pytest.mark.slow
def test_every_experiment_of_a_large_case_has_a_figure(open_report, working_directory):
    t, x, c = simulate_road()
    is_selected = np.isin(t, np.unique(t)[::8])
    np.savetxt(
        "road.csv",
        np.column_stack([t, x, c])[is_selected],
        delimiter=",",
        header="t,x,c",
        comments="",
    )
    entries = (f"- {{file: road.csv, name: lane {i}}}" for i in range(14))
    (working_directory / "case.yaml").write_text("\n".join(["experiments:", *entries]))
    captions = (
        open_report(fit("case.yaml", QUICK_FIT, "law=linear", "ensemble.size=16").folder)
        .locator("figcaption")
        .all_inner_texts()
    )
    expected = [f"lane {i}: Readings and fit" for i in range(14)]
    assert [caption for caption in captions if "Readings and" in caption] == expected


def test_column_header_is_escaped(open_report, working_directory):
    header = r"<img src=x onerror=alert(1)> $\oops{$ '"
    result = fit(dict(zip(["t", "x", header], simulate_road(), strict=True)), QUICK_FIT)
    page = open_report(result.folder.absolute())
    assert "<img src=x" in page.inner_text("th >> text=oops") and "90% band" in page.inner_text(
        "output"
    )
    assert not page.locator("img:not([src^=data])").count() and "<img" not in result._repr_html_()
