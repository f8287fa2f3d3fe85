"""Parsing overrides, and composing a config from them."""

import pytest

from fluxid_cli import InputError
from fluxid_cli.config.compose import ConfigComposer, to_yaml
from fluxid_cli.config.overrides import (
    Override,
    expand_sweep,
    parse_keyword_overrides,
    parse_overrides,
)
from fluxid_cli.config.settings import RunSettings
from fluxid_cli.config.validation import parse_settings

RUN_COMPOSER = ConfigComposer("run")


def compose_job(*arguments, composer=RUN_COMPOSER):
    return composer.compose(expand_sweep(parse_overrides(arguments))[0]).job


def compose_settings(*arguments):
    return parse_settings(compose_job(*arguments), RunSettings)


def test_shorthands_set_their_target_keys():
    settings = compose_settings(
        "chi=-12.5", "init=jump", "noise=0.07", "ensemble.size=1e3", "+seed=4"
    )
    assert (settings.chi.value, settings.noise.sigma, settings.ensemble.size) == (-12.5, 0.07, 1000)
    assert settings.initial_state.levels == (1, 0) and settings.seed == 4
    assert compose_settings("chi=backflow_onset").chi.value == 117.77


def test_command_line_takes_precedence_over_experiment():
    settings = compose_settings("method=mcmc", "experiment=realistic", "chi=3", "noise=9pct")
    assert (settings.method.beta, settings.chi.value, settings.noise.sigma) == (0.05, 3, 0.09)
    assert settings.noise.applies_to == "readings"


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("range(0.1,0.4,0.1)", [0.1, 0.2, 0.3]),
        ("range(-200,1,100)", [-200, -100, 0]),
        ("[1,2]", [1, 2]),
        ("50,backflow_onset", [50, "backflow_onset"]),
    ],
)
def test_chi_sweep_expands_ranges_and_lists(text, values):
    assert parse_overrides([f"chi={text}"], sweep=True) == {"chi": values}


def test_literal_text_round_trips_through_saved_config(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "leaked")
    text = r"å, (b)=~ \${oc.env:SECRET} ${oc.env:SECRET}"
    tree = compose_job(f"columns.c={text}", composer=ConfigComposer("fit"))
    assert tree["columns"]["c"] == text
    (tmp_path / "config.yaml").write_text(to_yaml(tree), encoding="utf-8")
    assert compose_job(composer=ConfigComposer("config", [tmp_path])) == tree
    with pytest.raises(InputError, match="resolver"):
        compose_job("seed=${oc.env:SECRET}")


def test_user_config_file_takes_precedence_over_shipped_file(tmp_path):
    (tmp_path / "noise").mkdir()
    (tmp_path / "noise" / "3pct.yaml").write_text("sigma: ${observations.interval}")
    assert compose_job(composer=ConfigComposer("run", [tmp_path]))["noise"]["sigma"] == 0.05


@pytest.mark.parametrize(
    ("arguments", "expected_method"),
    [
        (["law=greenshields"], "smc"),
        (["law=free"], "esmda"),
        (["law=greenshields", "method=esmda"], "esmda"),
        (["law=greenshields", "experiment=mcmc"], "mcmc"),
    ],
)
def test_named_law_defaults_to_smc_unless_method_is_chosen(arguments, expected_method):
    assert compose_job(*arguments)["method"]["name"] == expected_method


def test_keyword_mapping_is_a_section_unless_it_is_a_time_series():
    series = {"times": [0, 1], "values": [2, 3]}
    keywords = {"ensemble": {"size": 50}, "rate": series, "boundary": {"left": {"feed": 1}}}
    assert parse_keyword_overrides(keywords) == [
        Override("ensemble.size", 50),
        Override("rate", series),
        Override("boundary.left", {"feed": 1}),
    ]
