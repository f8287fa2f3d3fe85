"""A registered plug-in is an option of its config group, with no YAML file."""

import pytest
import yaml

from fluxid_cli.cli.completion import list_completions
from fluxid_cli.config.plugin_options import GROUP_REGISTRIES
from fluxid_cli.registry import Registry


class RiverPlugin:
    @classmethod
    def get_default_config(cls):
        return {"sign": 1, "laws": ("linear",)}


@pytest.fixture(autouse=True)
def register_plugins(monkeypatch):
    """Register one usable plug-in, and two that fail any test that imports them."""
    registry = Registry(lake="no_such_module:Lake", traffic="no_such_module:Traffic")
    registry.register("river", RiverPlugin)
    monkeypatch.setitem(GROUP_REGISTRIES, "field", registry)


def compose_fields(fluxid, arguments):
    """Return the `field` section of each job of `fluxid run ARGUMENTS`."""
    status, output, error = fluxid("run --cfg job", arguments)
    assert status == 0, error
    return [job["field"] for job in yaml.safe_load_all(output)]


def test_plugin_supplies_default_config(fluxid):
    expected = {"name": "river", "sign": 1, "laws": ["linear"]}
    assert compose_fields(fluxid, "field=river") == [expected]


def test_plugin_keys_can_be_overridden(fluxid):
    assert compose_fields(fluxid, "field=river field.sign=-1")[0]["sign"] == -1
    assert "did you mean field.sign?" in fluxid("run field=river field.sing=1")[2]


def test_plugin_can_be_selected_in_defaults_list(fluxid, working_directory):
    (working_directory / "mine.yaml").write_text(
        "defaults: [run, {override /field: river}, _self_]"
    )
    assert compose_fields(fluxid, "mine.yaml")[0]["name"] == "river"


def test_config_file_takes_precedence_over_plugin(fluxid, working_directory):
    assert "capacity" in compose_fields(fluxid, "field=traffic")[0]["quantities"]
    (working_directory / "field").mkdir()
    (working_directory / "field" / "river.yaml").write_text("name: from_file")
    assert compose_fields(fluxid, "field=river --config-dir .") == [{"name": "from_file"}]


def test_plugins_are_listed_without_being_imported(fluxid):
    assert "lake, none, river" in fluxid("run --help")[1]
    assert "lake, none, river" in fluxid("run field=ocean")[2]
    assert list_completions("fluxid run field=l") == ["field=lake"]


def test_glob_matches_plugins(fluxid):
    fields = compose_fields(fluxid, "-m field=glob([riv*,tra*])")
    assert [field["name"] for field in fields] == ["river", "traffic"]
