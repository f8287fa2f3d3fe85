"""A result's config without the keys that had no effect."""

from typing import Any

import yaml

from fluxid_cli.application import get_result_application
from fluxid_cli.config.compose import ConfigTree, get_value
from fluxid_cli.results.result import Result

_MAX_LIST_LENGTH = 40  # a longer list is shown by its length, and is in config.yaml; heuristic
# Keys with these prefixes have no effect when they are false or zero.
_OPTIONAL_KEY_PREFIXES = (
    "field.",
    "prior.",
    "truth.diffusion",
    "truth.source",
    "like",
    "design.ordered",
)


def get_effective_settings(result: Result) -> dict[str, Any]:
    """Return the settings that affected `result`, by dotted key."""
    config = dict(result.config)
    if result.metrics.field:
        config["field"] = result.metrics.field
    unused_keys = _find_unused_keys(result.command, config)
    unused_keys |= get_result_application(result).unused_keys

    def is_effective(key: str, value: Any) -> bool:
        if key in unused_keys or key.partition(".")[0] in unused_keys:
            return False
        if key.startswith(_OPTIONAL_KEY_PREFIXES):
            return bool(value)
        return value not in (None, [], {}, ())

    return {
        key: value for key, value in _flatten_config(config).items() if is_effective(key, value)
    }


def format_settings(settings: dict[str, Any]) -> str:
    """Format `settings`, which are by dotted key, as YAML."""
    tree: ConfigTree = {}
    for key, value in settings.items():
        if isinstance(value, list) and len(value) > _MAX_LIST_LENGTH:
            value = f"{len(value):,} values"
        section, _, name = key.partition(".")
        if name:
            tree.setdefault(section, {})[name] = value
        else:
            tree[key] = value
    return yaml.safe_dump(tree, sort_keys=False, default_flow_style=None, allow_unicode=True)


def _flatten_config(config: ConfigTree) -> dict[str, Any]:
    settings = {}
    for key, value in config.items():
        if isinstance(value, dict):
            settings.update({f"{key}.{name}": item for name, item in value.items()})
        else:
            settings[key] = value
    return settings


def _find_unused_keys(command: str, config: ConfigTree) -> set[str]:
    """Return the dotted keys and whole sections that `command` ignores with this `config`."""
    if command == "design" and config["source"]:
        return set(config) - {"source", "design", "seed"}
    method = get_value(config, "method.name")
    true_law = get_value(config, "truth.law")
    unused_keys = {"plots", "figures", "titles"}
    if command == "design":
        unused_keys |= {"chi", "truth", "truth_solver"}
    if command != "compare":
        unused_keys.add("field.laws")
    if get_value(config, "field.name") == "none":
        unused_keys.add("field.name")
    if true_law != "displacement":
        unused_keys.add("chi")
    if not get_value(config, "observations.mixing_zone_weight"):
        unused_keys.add("observations.mixing_zone_margin")
    if method != "esmda":
        unused_keys |= {"ensemble.steps", "ensemble.ratio"}
    if method == "mcmc":
        unused_keys.add("ensemble")
    uses_free_curve = config.get("law", "free") == "free" or command == "compare"
    if not uses_free_curve and true_law != "prior":
        unused_keys |= {f"prior.{key}" for key in config.get("prior", ()) if key != "speed"}
    return unused_keys
