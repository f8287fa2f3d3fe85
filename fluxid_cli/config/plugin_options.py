"""Makes every registered plug-in an option of its Hydra group, with no YAML file."""

from collections.abc import Mapping
from typing import Any

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf

from fluxid_cli.registry import APPLICATIONS, SAMPLERS

# The registry behind each config group. Its classes provide `get_default_config()`.
GROUP_REGISTRIES: dict[str, Mapping[str, Any]] = {"field": APPLICATIONS, "method": SAMPLERS}


class PluginConfigSource(ConfigSource):
    """A Hydra config source that serves `GROUP/NAME` from `GROUP_REGISTRIES[GROUP][NAME]`.

    Listing the options reads only the registered names. A plug-in is imported when its option is
    loaded, which happens only if no earlier source on the search path has a file of that name.
    """

    @staticmethod
    def scheme() -> str:
        return "plugin"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return config_path in GROUP_REGISTRIES

    def is_config(self, config_path: str) -> bool:
        group, _, name = config_path.partition("/")
        return name in GROUP_REGISTRIES.get(group, {})

    def load_config(self, config_path: str) -> ConfigResult:
        group, _, name = config_path.partition("/")
        plugin = GROUP_REGISTRIES[group][name]
        return ConfigResult(
            config=OmegaConf.create({"name": name, **plugin.get_default_config()}),
            path=self.full_path(),
            provider=self.provider,
            header={"package": None},  # the group's name, as for a file without a header
        )

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        if results_filter == ObjectType.GROUP:
            return []
        return sorted(GROUP_REGISTRIES[config_path])
