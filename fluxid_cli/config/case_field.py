"""Selecting the field from a case file's `field` key."""

from msgspec import structs

from fluxid_cli.config.compose import ConfigComposer
from fluxid_cli.config.overrides import Override
from fluxid_cli.config.settings import FieldSettings, FitSettings
from fluxid_cli.config.validation import parse_settings, validate_settings


def apply_case_field(settings: FitSettings, name: str | None) -> FitSettings:
    """Return `settings` with the field called `name`, unless the command has selected one.

    A key of `field` that the command has changed from its default keeps the command's value.
    """
    if not name or settings.field.name != "none":
        return settings
    defaults = structs.asdict(_compose_field("none"))
    stated = structs.asdict(settings.field)
    overrides = {key: value for key, value in stated.items() if value != defaults[key]}
    field = structs.replace(_compose_field(name), **overrides)
    return validate_settings(structs.replace(settings, field=field))


def _compose_field(name: str) -> FieldSettings:
    tree = ConfigComposer("fit").compose([Override("field", name)]).job["field"]
    return parse_settings(tree, FieldSettings)
