"""The keys under `hydra`: each one is either supported or rejected, never silently ignored."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fluxid_cli.config.overrides import NUMERIC_SHORTHANDS, Override, format_override
from fluxid_cli.errors import InputError, require

Tree = dict[str, Any]

# The keys and prefixes in these tables are relative to `hydra`.
_SUPPORTED_PREFIXES = (
    "run.dir",
    "sweep.dir",
    "sweep.subdir",
    "searchpath",
    "job.name",
    "job.config",
    "mode",
)
_SUPPORTED_PREFIXES_BY_LAUNCHER = {
    "basic": (),
    "joblib": ("launcher.n_jobs",),
    "submitit_slurm": ("launcher.",),
    "submitit_local": ("launcher.",),
}
_GENERATED_PREFIXES = ("overrides", "runtime", "job.override_dirname")  # Hydra sets these itself
_MULTI_PROCESS_KEYS = ("launcher.nodes", "launcher.tasks_per_node")
_NO_OP_VALUES = {"job.chdir": False, "output_subdir": None}  # what fluxid does in any case
_HINTS_BY_PREFIX = {
    "sweeper": "list the values after -m",
    "job.env": "set the variables in the shell, or in hydra.launcher.setup",
    "job.chdir": "a job writes only to its output directory, whatever the working directory",
    **dict.fromkeys(
        _MULTI_PROCESS_KEYS, "a job is one process; give it more cores with cpus_per_task"
    ),
}
_INTERPOLATION_ALIASES = NUMERIC_SHORTHANDS | {"init": "hydra.runtime.choices.initial_state"}


def get_launcher_name(hydra: Tree) -> str:
    """Return the selected option of `hydra/launcher`, which must be a supported one."""
    name = hydra["runtime"]["choices"]["hydra/launcher"]
    launchers = _SUPPORTED_PREFIXES_BY_LAUNCHER
    require(name in launchers, "hydra/launcher", f"one of {', '.join(launchers)}", name)
    return name


def format_hydra_argument(override: Override) -> str:
    """Format `override` for Hydra, with the `++` prefix if its key may not exist yet.

    The user names the entries of mappings such as `hydra.launcher.additional_parameters` and
    `hydra.callbacks`. Hydra adds them, and `reject_unsupported_keys` then decides which are valid.
    """
    is_nested_entry = override.key.count(".") >= 3  # hydra.SECTION.MAPPING.ENTRY
    if is_nested_entry or override.key.startswith("hydra.callbacks"):
        return "++" + format_override(override)
    return format_override(override)


def reject_unsupported_keys(hydra: Tree, defaults: Tree, overrides: Sequence[Override]) -> None:
    """Raise `InputError` for the first key under `hydra` that asks for something unsupported.

    Args:
        hydra: The composed `hydra` section.
        defaults: Hydra's default section for the same launcher.
        overrides: The overrides that `hydra` was composed from.
    """
    supported_prefixes = _list_supported_prefixes(hydra)
    default_values = _flatten(defaults)
    overridden_keys = {override.key for override in overrides}
    for key, value in _flatten(hydra).items():
        is_default = value == default_values.get(key)
        is_no_op = key in _NO_OP_VALUES and value is _NO_OP_VALUES[key]
        if key in _MULTI_PROCESS_KEYS:
            is_accepted = is_default
        elif key.startswith(supported_prefixes) or is_no_op:
            is_accepted = True
        elif f"hydra.{key}" in overridden_keys:
            is_accepted = False  # an explicit request, even for Hydra's default value
        else:
            is_accepted = is_default or key.startswith(_GENERATED_PREFIXES)
        if not is_accepted:
            raise InputError(_describe_unsupported_key(key))


def _list_supported_prefixes(hydra: Tree) -> tuple[str, ...]:
    prefixes = [*_SUPPORTED_PREFIXES, *_SUPPORTED_PREFIXES_BY_LAUNCHER[get_launcher_name(hydra)]]
    # fluxid writes no logs, so only the options that switch logging off are supported.
    for group in ("job_logging", "hydra_logging"):
        if hydra["runtime"]["choices"][f"hydra/{group}"] in ("none", "disabled"):
            prefixes.append(group)
    return tuple(prefixes)


def _describe_unsupported_key(key: str) -> str:
    for prefix, hint in _HINTS_BY_PREFIX.items():
        if key.startswith(prefix):
            return f"hydra.{key}: not supported; {hint}"
    return f"hydra.{key}: not supported"


def _flatten(tree: Tree, prefix: str = "") -> Tree:
    """Return the leaves of `tree` by dotted key."""
    leaves: Tree = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            leaves |= _flatten(value, f"{prefix}{key}.")
        else:
            leaves[prefix + key] = value
    return leaves


def format_override_dirname(overrides: Sequence[Override], style: Tree) -> str:
    """Return `hydra.job.override_dirname`. `style` is `hydra.job.config.override_dirname`."""
    pairs = [
        format_override(override).replace("=", style["kv_sep"], 1)
        for override in overrides
        if not override.key.startswith("hydra") and override.key not in style["exclude_keys"]
    ]
    return style["item_sep"].join(sorted(pairs))


def resolve_template(key: str, template: str, job: Tree, hydra: Tree) -> str:
    """Return `template` with each `${...}` resolved. A group's name gives its selected option.

    Args:
        key: The key that holds `template`, for the error message.
        template: Text with interpolations, such as `out/${seed}-${now:%Y}`.
        job: The job's config.
        hydra: The `hydra` section.
    """
    now = datetime.now()
    groups = hydra["runtime"]["choices"]

    def expand_shorthand(match: re.Match[str]) -> str:
        name = match[1].replace("hydra:", "hydra.")
        if name.startswith("now:"):
            return now.strftime(name.removeprefix("now:"))
        if name in _INTERPOLATION_ALIASES:
            name = _INTERPOLATION_ALIASES[name]
        elif name in groups:
            name = f"hydra.runtime.choices.{name}"
        return f"${{{name}}}"

    template = re.sub(r"(?<!\\)\$\{([^${}]*)\}", expand_shorthand, template)
    try:
        return str(OmegaConf.create(job | {"hydra": hydra, "_template": template})._template)
    except OmegaConfBaseException as error:
        raise InputError(f"{key}: {str(error).splitlines()[0]}") from None
