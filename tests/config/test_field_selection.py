"""How the command's keys and a case file select the field and its application."""

import pytest

from fluxid_cli.config.case_field import apply_case_field
from fluxid_cli.config.compose import ConfigComposer
from fluxid_cli.config.overrides import Override
from fluxid_cli.config.settings import FieldSettings, FitSettings
from fluxid_cli.config.validation import parse_settings


def test_field_of_case_keeps_keys_that_command_states():
    overrides = [Override("file", "case.yaml"), Override("field.terms", ["source"])]
    settings = parse_settings(ConfigComposer("fit").compose(overrides).job, FitSettings)
    field = apply_case_field(settings, "settling").field
    assert (field.name, field.sign, field.terms) == ("settling", -1, ("source",))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"name": "traffic"}, "traffic"),
        ({"name": "coreflood", "core": True}, "coreflood"),
        ({"name": "coreflood", "core": False}, "none"),
        ({"name": "thickener", "settles": True}, "settling"),
        ({"name": "thickener"}, "none"),
    ],
)
def test_flag_selects_application_in_place_of_name(keys, expected):
    assert FieldSettings(**keys).application_name == expected
