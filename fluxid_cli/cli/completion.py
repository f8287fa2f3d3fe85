"""Tab completion: Hydra's shell scripts, with completions for fluxid's commands and keys."""

import os
from typing import Any

from hydra._internal.core_plugins.bash_completion import BashCompletion
from hydra._internal.core_plugins.fish_completion import FishCompletion
from hydra._internal.core_plugins.zsh_completion import ZshCompletion

from fluxid_cli.cli.arguments import USAGE
from fluxid_cli.cli.commands import list_groups
from fluxid_cli.config.commands import COMMANDS
from fluxid_cli.config.compose import ComposedConfig, ConfigComposer, get_value, list_dotted_keys
from fluxid_cli.config.overrides import OUTPUT_DIRECTORY_KEYS, expand_sweep, parse_overrides
from fluxid_cli.errors import InputError

_SHELLS: dict[str, Any] = {"bash": BashCompletion, "zsh": ZshCompletion, "fish": FishCompletion}


def handle_completion_request(request: str) -> None:
    """Handle `fluxid -sc ACTION=SHELL`. The installed script calls back with the action `query`."""
    action, _, shell = request.partition("=")
    if action not in ("install", "uninstall", "query") or shell not in _SHELLS:
        raise InputError("-sc: expected install=SHELL or uninstall=SHELL, for bash, zsh or fish")
    if action == "query":
        line = os.environ.get("COMP_LINE", "")
        cursor = int(os.environ.get("COMP_POINT") or len(line))
        print(*list_completions(line[:cursor]), sep="\n")
    else:
        completion_plugin = _SHELLS[shell](ConfigComposer("run").loader)
        getattr(completion_plugin, action)()


def list_completions(line: str) -> list[str]:
    """Return the completions of the last word of `line`. If empty, the shell completes paths."""
    arguments = line.split()[1:]
    prefix = arguments.pop() if arguments and not line[-1].isspace() else ""
    if not arguments:
        return [command for command in USAGE if command.startswith(prefix)]
    command = arguments[0]
    has_operand = any("=" not in text and not text.startswith("-") for text in arguments[1:])
    if command not in COMMANDS or (command in ("fit", "predict") and not has_operand):
        return []
    composer = ConfigComposer(command)
    composed = _compose_first_job(composer, [text for text in arguments if "=" in text])
    candidates = _list_candidates(composer, composed, prefix)
    return sorted(candidate for candidate in candidates if candidate.startswith(prefix))


def _compose_first_job(composer: ConfigComposer, assignments: list[str]) -> ComposedConfig:
    """Compose with the first value of each key, or with the defaults if that fails."""
    try:
        choices = parse_overrides(assignments, sweep=True)
        first_choices = {key: values[:1] for key, values in choices.items()}
        return composer.compose(expand_sweep(first_choices)[0])
    except InputError:
        return composer.compose([])


def _list_candidates(composer: ConfigComposer, composed: ComposedConfig, prefix: str) -> list[str]:
    """Return every `key=`, or every `key=value` if `prefix` already has a complete key."""
    groups_by_key = {group: group for group in [*list_groups(composed), "hydra/launcher"]}
    groups_by_key["init"] = "initial_state"
    key, separator, _ = prefix.partition("=")
    if not separator:
        leaf_keys = [
            name
            for name in list_dotted_keys(composed.job)
            if not isinstance(get_value(composed.job, name), dict)
        ]
        return [f"{name}=" for name in [*groups_by_key, *leaf_keys, *OUTPUT_DIRECTORY_KEYS]]
    if key in groups_by_key:
        return [f"{key}={option}" for option in composer.list_options(groups_by_key[key])]
    if isinstance(get_value(composed.job, key), bool):
        return [f"{key}=true", f"{key}=false"]
    return []
