"""Composes a job's config from Hydra's groups and the user's overrides.

Hydra selects the groups, and value overrides are then applied to the resulting plain dict. One
Hydra composition takes as long as a small run, so it is cached: a sweep pays for one per
selection of groups, not one per job.
"""

import copy
import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fluxid_cli.config import hydra_keys
from fluxid_cli.config.files import UserConfigSource
from fluxid_cli.config.overrides import (
    NUMERIC_SHORTHANDS,
    OUTPUT_DIRECTORY_KEYS,
    PATH_KEYS,
    Override,
    format_override,
)
from fluxid_cli.config.plugin_options import PluginConfigSource
from fluxid_cli.errors import InputError, require

ConfigTree = dict[str, Any]

_SWEEP_ONLY_KEYS = ("hydra/launcher", "hydra.launcher", "hydra.sweep.subdir")
# A mapping assigned to a key of these sections replaces the present one instead of merging with
# it, so that `boundary.left={feed:1}` discards the boundary's `values`.
_NON_MERGING_SECTIONS = ("boundary", "table")
_MIN_SUGGESTION_SIMILARITY = 0.7  # difflib's ratio in [0, 1], for "did you mean"; heuristic
_YAML_ERROR_LINE_COUNT = 4  # PyYAML reports a context and a problem, each with its location


@dataclass(frozen=True)
class ComposedConfig:
    """The config of one job.

    Attributes:
        job: The job's keys, with interpolations resolved.
        hydra: The keys under `hydra`, with interpolations unresolved.
        overrides: The overrides that it was composed from.
    """

    job: ConfigTree
    hydra: ConfigTree
    overrides: Sequence[Override] = ()

    def get_output_directory(self, is_sweep: bool = False, resolve_time: bool = True) -> str:
        """Return the requested output directory, or "" for a new timestamped one.

        Args:
            is_sweep: Prefer `hydra.sweep.dir` to `hydra.run.dir`. If only one is set, it is used.
            resolve_time: If false, leave `${now:...}` as it is, so that results can be compared.
        """
        for section in ("sweep", "run") if is_sweep else ("run", "sweep"):
            if template := str(self.hydra[section]["dir"] or ""):
                if not resolve_time:
                    template = template.replace("${now:", "\\${now:")
                return self._resolve_template(f"{section}.dir", template)
        return ""

    def validate_sweep_keys(self) -> None:
        """Raise `InputError` if the `hydra` keys do not allow a resumable sweep."""
        require(self.hydra["mode"] != "RUN", "hydra.mode", "MULTIRUN in a sweep")
        has_timestamp = "${now:" in str(self.hydra["sweep"]["subdir"])
        require(not has_timestamp, "hydra.sweep.subdir", "no ${now:...}, so that it can resume")

    def get_job_subdirectory(self, job_index: int) -> str:
        """Return `hydra.sweep.subdir` for one job of a sweep, or "" for the default, its index."""
        template = str(self.hydra["sweep"]["subdir"])
        if template == "${hydra.job.num}":
            return ""
        return self._resolve_template("sweep.subdir", template, job_index) or "."

    def get_launcher_config(self, sweep_directory: Path) -> ConfigTree:
        """Return `hydra.launcher`, resolved for a sweep that runs in `sweep_directory`."""
        sweep_section = {"dir": escape_interpolations(str(sweep_directory))}
        located = replace(self, hydra=self.hydra | {"sweep": sweep_section})
        launcher = dict(self.hydra["launcher"])
        for key, value in launcher.items():
            if isinstance(value, str):
                launcher[key] = located._resolve_template(f"launcher.{key}", value)
        return launcher

    def _resolve_template(self, key: str, template: str, job_index: int = 0) -> str:
        """Resolve the value of `hydra.<key>`, supplying the `hydra.job` keys that Hydra would."""
        if "${" not in template:
            return template
        job_section = self.hydra["job"]
        dirname_style = job_section["config"]["override_dirname"]
        dirname = hydra_keys.format_override_dirname(self.overrides, dirname_style)
        job_section = job_section | {
            "name": "fluxid" if job_section["name"] == "UNKNOWN_NAME" else job_section["name"],
            "num": job_index,
            "id": job_index,
            "override_dirname": escape_interpolations(dirname),
        }
        return hydra_keys.resolve_template(
            f"hydra.{key}",
            template,
            escape_interpolations(self.job),
            self.hydra | {"job": job_section},
        )


class ConfigComposer:
    """Composes configs from one primary config file.

    Args:
        name: The primary config, such as `run` for `conf/run.yaml`.
        directories: The user's config directories, whose files take precedence over `conf/`.
    """

    def __init__(self, name: str, directories: Sequence[Path] = ()) -> None:
        self.name = name
        self.loader = ConfigLoaderImpl(_create_search_path(directories))
        self._directories = directories
        self._cache: dict[tuple[str, ...], ComposedConfig] = {}

    def create_sibling(self, name: str) -> "ConfigComposer":
        """Return a composer for another primary config, with the same directories."""
        return ConfigComposer(name, self._directories)

    def list_options(self, group: str) -> list[str]:
        """Return the options of `group`: its config files and its registered plug-ins."""
        return self.loader.get_group_options(group)

    def compose(self, overrides: Sequence[Override]) -> ComposedConfig:
        """Return the primary config with `overrides` applied, or raise `InputError`."""
        return self._default_to_smc_for_named_law(self._apply_overrides(overrides))

    def compose_single_job(self, overrides: Sequence[Override]) -> ComposedConfig:
        """Compose a job that is not part of a sweep, rejecting the keys that only a sweep uses."""
        for key, value in overrides:
            if key.startswith(_SWEEP_ONLY_KEYS) and value != "basic":
                raise InputError(f"{key}: only a sweep uses it; add -m")
        composed = self.compose(overrides)
        require(composed.hydra["mode"] != "MULTIRUN", "hydra.mode", "RUN; add -m to sweep")
        return composed

    def _apply_overrides(self, overrides: Sequence[Override]) -> ComposedConfig:
        hydra_overrides = [override for override in overrides if self._needs_hydra(override)]
        value_overrides = [override for override in overrides if override not in hydra_overrides]
        base = self._compose_groups(hydra_overrides)
        job = copy.deepcopy(base.job)
        hydra = dict(base.hydra)
        for override in value_overrides:
            if override.key in OUTPUT_DIRECTORY_KEYS:
                _, section, name = override.key.split(".")
                hydra[section] = hydra[section] | {name: override.value}
            elif override.is_literal:
                set_value(job, override.target_key, escape_interpolations(override.value))
            else:
                set_value(job, override.target_key, override.value)
        job = _resolve_interpolations(job)
        _make_paths_absolute(job)
        return ComposedConfig(job, hydra, overrides)

    def _default_to_smc_for_named_law(self, composed: ComposedConfig) -> ComposedConfig:
        """Replace ES-MDA by SMC if the overrides name a law but no method.

        ES-MDA assumes that the data are nearly linear in the parameters, which does not hold for
        the parameters of a named law.
        """
        keys = {override.key for override in composed.overrides}
        names_law = "law" in keys and composed.job.get("law", "free") != "free"
        defaults_to_esmda = (
            "method" not in keys and get_value(composed.job, "method.name") == "esmda"
        )
        if not (names_law and defaults_to_esmda):
            return composed
        with_smc = self._apply_overrides([Override("method", "smc"), *composed.overrides])
        return replace(composed, job=with_smc.job)

    def _needs_hydra(self, override: Override) -> bool:
        """Return whether `override` selects a group's option or configures Hydra itself."""
        if override.key.startswith("hydra"):
            return override.key not in OUTPUT_DIRECTORY_KEYS
        if override.is_literal or "." in override.key or not isinstance(override.value, str):
            return False
        return self.loader.repository.group_exists(override.key)

    def _compose_groups(self, overrides: list[Override]) -> ComposedConfig:
        """Return Hydra's validated composition. It is cached, so the caller must not modify it."""
        cache_key = tuple(map(format_override, overrides))
        if cache_key not in self._cache:
            self._validate_options(overrides)
            composed = self._load_with_hydra(overrides)
            self._validate_hydra_keys(composed.hydra, overrides)
            self._cache[cache_key] = composed
        return self._cache[cache_key]

    def _validate_options(self, overrides: list[Override]) -> None:
        for key, value in overrides:
            options = [] if "." in key else self.list_options(key)
            if not options or value in options:
                continue
            expected = f"one of {', '.join(options)}"
            if key in NUMERIC_SHORTHANDS:
                expected = f"a number or {expected}"
            hint = "; for Slurm, install fluxid[slurm]" if "submitit" in str(value) else ""
            raise InputError(f"{key}: expected {expected}, got {value!r}{hint}")

    def _load_with_hydra(self, overrides: list[Override]) -> ComposedConfig:
        arguments = [hydra_keys.format_hydra_argument(override) for override in overrides]
        try:
            config = self.loader.load_configuration(self.name, arguments, RunMode.RUN)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, ValueError) as e:
            raise InputError(_describe_load_error(e)) from None
        job = _to_tree(config, resolve=False)
        hydra = job.pop("hydra")
        return ComposedConfig(job, hydra)

    def _validate_hydra_keys(self, hydra: ConfigTree, overrides: list[Override]) -> None:
        # The check costs a second composition, and the shipped files alone always pass it.
        if self._directories or any(override.key.startswith("hydra") for override in overrides):
            defaults = _load_hydra_defaults(hydra_keys.get_launcher_name(hydra))
            hydra_keys.reject_unsupported_keys(hydra, defaults, overrides)


def _create_search_path(directories: Sequence[Path]) -> ConfigSearchPath:
    """Return a search path in order of precedence: `directories`, `conf/`, then plug-ins."""
    SourcesRegistry.instance().register(UserConfigSource)
    SourcesRegistry.instance().register(PluginConfigSource)
    search_path = create_config_search_path("pkg://fluxid_cli.conf")
    shipped_configs = SearchPathQuery(provider="main")
    search_path.append("plugins", f"{PluginConfigSource.scheme()}://", anchor=shipped_configs)
    for directory in directories:
        if not directory.is_dir():
            raise InputError(f"{directory}: expected a directory of config files")
        search_path.prepend("command-line", f"{UserConfigSource.scheme()}://{directory.resolve()}")
    return search_path


@cache
def _load_hydra_defaults(launcher_name: str) -> ConfigTree:
    overrides = [Override("hydra/launcher", launcher_name)]
    return ConfigComposer("job")._load_with_hydra(overrides).hydra


def _describe_load_error(error: Exception) -> str:
    """Reduce an error from Hydra, OmegaConf or PyYAML to one line."""
    message = str(error) or str(error.__cause__)
    if match := re.match(r"Could not override '([\w/]+)'\. No match", message):
        return f"{match[1]}: this group cannot be chosen here; set its keys one by one"
    line_count = _YAML_ERROR_LINE_COUNT if isinstance(error, yaml.YAMLError) else 1
    return " ".join(line.strip() for line in message.strip().splitlines()[:line_count])


def _make_paths_absolute(job: ConfigTree) -> None:
    """Rewrite the paths in `job`, so that its saved config works from any working directory."""
    for key in PATH_KEYS:
        if isinstance(path := get_value(job, key), str):
            set_value(job, key, str(Path(path).expanduser().absolute()))


def get_value(tree: Any, key: str) -> Any:
    """Return the value at the dotted `key`, or None if there is no such key."""
    for part in key.split("."):
        tree = tree.get(part) if isinstance(tree, dict) else None
    return tree


def set_value(tree: ConfigTree, key: str, value: Any) -> None:
    """Set the dotted `key`, which must exist. A mapping is merged into the section at `key`."""
    parent_key, _, name = key.rpartition(".")
    parent = get_value(tree, parent_key) if parent_key else tree
    if not isinstance(parent, dict) or name not in parent:
        known_keys = [*list_dotted_keys(tree), "experiment"]
        matches = difflib.get_close_matches(key, known_keys, 1, _MIN_SUGGESTION_SIMILARITY)
        hint = f"; did you mean {matches[0]}?" if matches else ""
        raise InputError(f"{key}: no such key{hint}")
    are_mappings = isinstance(parent[name], dict) and isinstance(value, dict)
    if are_mappings and parent_key not in _NON_MERGING_SECTIONS:
        value = parent[name] | value
    parent[name] = value


def list_dotted_keys(tree: ConfigTree, prefix: str = "") -> list[str]:
    """Return the dotted key of every section and value in `tree`."""
    keys = []
    for name, value in tree.items():
        keys.append(prefix + name)
        if isinstance(value, dict):
            keys += list_dotted_keys(value, f"{prefix}{name}.")
    return keys


def escape_interpolations(value: Any) -> Any:
    """Return `value` with each `${` in its strings escaped, so OmegaConf reads them literally."""
    if isinstance(value, dict):
        return {key: escape_interpolations(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape_interpolations(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return value


def to_yaml(tree: ConfigTree) -> str:
    """Return YAML that composes to `tree` again."""
    return OmegaConf.to_yaml(escape_interpolations(tree))


def _resolve_interpolations(job: ConfigTree) -> ConfigTree:
    if "${" not in repr(job):
        return job
    try:
        return _to_tree(OmegaConf.create(job), resolve=True)
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from None


def _to_tree(config: DictConfig, resolve: bool) -> ConfigTree:
    tree: Any = OmegaConf.to_container(config, resolve=resolve, enum_to_str=True)
    return tree
