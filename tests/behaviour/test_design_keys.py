"""The effect of each `design.*` key on the proposed layout and its expected band."""

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

FAST_SETTINGS = "observations=sensors_only observations.interval=0.25 prior.nodes=12 prior.length=5"


@pytest.fixture(scope="module")
def source(quick_run):
    return quick_run(FAST_SETTINGS, "solver=exact domain=[2,8] init=c0_07_04 ensemble.size=12")


@pytest.fixture
def design(run_command, source):
    """Run a design after `source`, whose small ensemble makes the search fast."""
    return lambda *keys: run_command("design", source.folder, "design.candidates=20", *keys)


def get_layout(result):
    scenario = result["scenario_0"]
    return scenario["initial_levels"], scenario["initial_edges"], result["design"]["sensors"]


def test_defaults_give_two_inner_states_and_four_sensors_and_keep_end_states(design):
    result = design()
    levels, edges, sensors = get_layout(result)
    assert (levels.size, edges.size, sensors.size) == (4, 3, 4)
    assert levels[[0, -1]].tolist() == [1, 0] and result["scenario_0"]["domain"].tolist() == [2, 8]
    for positions in (edges, sensors):
        assert positions[0] >= 2 and positions[-1] <= 8 and np.diff(positions).min() > 0.059
    assert result["design"]["next_sensor"].size == 3


def test_constraints_without_slack_determine_positions(design):
    sensors = "design.sensors=3 design.sensor_range=[4,6] design.sensor_gap=1"
    edges = "design.states=3 design.edge_range=[4.5,6] design.edge_gap=0.5"
    levels, edges, sensors = get_layout(design(sensors, edges))
    assert levels.size == 5
    assert_allclose(edges, [4.5, 5, 5.5, 6])
    assert_allclose(sensors, [4, 5, 6])


def test_ordered_makes_levels_monotonic(design):
    free, ordered = (
        get_layout(design(f"design.states=6 design.ordered={flag}"))[0] for flag in (False, True)
    )
    assert np.diff(free).max() > 0 >= np.diff(ordered).max()


@pytest.mark.parametrize("fixed", ["levels", "edges", "sensors"])
def test_fixed_part_is_unchanged_and_other_parts_vary(design, fixed):
    baseline = {
        "levels": [1, 0.7, 0.4, 0],
        "edges": [4.5, 5, 5.5],
        "sensors": [4.25, 4.75, 5.25, 5.75],
    }
    proposed = get_layout(design(f"design.fixed=[{fixed}] design.sensors=2 design.states=1"))
    unchanged = [
        name for name, part in zip(baseline, proposed, strict=True) if list(part) == baseline[name]
    ]
    assert unchanged == [fixed]


def test_width_before_matches_source_draws_over_focus(design, source):
    result = design("design.focus=[0.2,0.6]")
    c = result["design"]["c"]
    std = np.array([np.interp(c, source.c, flux) for flux in source.flux]).std(axis=0, ddof=1)
    assert_allclose(c[[0, -1]], [0.2, 0.6])
    assert_allclose(result["design"]["width_before"], 2 * 1.645 * std, rtol=0.01)
    rms_width = np.sqrt(np.mean(result["design"]["width_before"] ** 2))
    assert result.scores["width_before"] == pytest.approx(rms_width)


def test_longer_duration_narrows_expected_band(design):
    short, default, long = (design(f"design.duration={duration}") for duration in (0.25, "null", 3))
    widths = [result.scores["width_present"] for result in (short, default, long)]
    assert widths[0] > widths[1] > widths[2]
    assert "up to t = 3." in (long.folder / "experiment.yaml").read_text()


def test_more_candidates_increase_trials_and_gain(run_command, source):
    few, many = (run_command("design", source.folder, f"design.candidates={n}") for n in (20, 400))
    assert many.scores["trials"] > few.scores["trials"] and many.scores["gain"] > few.scores["gain"]


def test_overrides_and_case_entry_reproduce_layout(design, minimal_run):
    result = design()
    levels, edges, sensors = get_layout(result)
    simulation = minimal_run(*result.summary["overrides"])
    assert_allclose(simulation["scenario_0"]["initial_levels"], levels)
    assert_allclose(simulation["scenario_0"]["initial_edges"], edges)
    assert_allclose(simulation["observed_data"]["where"][:4], sensors)
    (entry,) = yaml.safe_load((result.folder / "experiment.yaml").read_text())
    assert entry["initial_state"] == {"levels": levels.tolist(), "edges": edges.tolist()}
    assert entry["domain"] == [2, 8]


def test_design_from_prior_narrows_band_only_with_low_noise(run_command):
    keys = f"{FAST_SETTINGS} design.candidates=20 design.sensors=1"
    low_noise, high_noise = (run_command("design", keys, f"noise={n}").scores for n in (0.01, 100))
    assert high_noise["width_proposed"] == pytest.approx(high_noise["width_before"], rel=0.15)
    assert low_noise["width_present"] < 0.7 * low_noise["width_before"]


def test_design_after_fit_uses_domain_and_end_states_of_first_experiment(run_command, case_fit):
    result = run_command("design", case_fit.folder, "design.candidates=20 design.duration=120")
    assert get_layout(result)[0][[0, -1]].tolist() == [5, 0]
    assert result["scenario_0"]["domain"].tolist() == [0, 2]


def test_design_warns_if_no_layout_improves_on_baseline(design):
    result = design("design.fixed=[levels,edges] design.sensors=1 design.sensor_range=[2,2.1]")
    assert result.scores["width_proposed"] > result.scores["width_present"]
    assert "no feasible layout that is significantly better" in result.summary["warnings"][-1]
    assert "significantly better" not in str(
        design("design.fixed=[levels,edges] design.sensors=20").summary
    )
