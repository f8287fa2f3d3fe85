"""Loads the user's config files, so that a value means the same as on the command line."""

import re
from pathlib import Path

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf

# Where a fit's output directory holds the copy of its data.
INPUT_COPY_DIRECTORY = "kept_input"  # for input files
ARRAY_COPY_FILE_NAME = "readings.csv"  # for arrays passed from Python

_BASE_60_NUMBER = re.compile(r"[-+]?\d[\d_]*(?::[0-5]?\d)+(?:\.\d*)?")


class UserConfigSource(FileConfigSource):
    """The Hydra config source for `--config-dir` and for a saved `config.yaml`."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        loaded = super().load_config(config_path)
        path = Path(self.path, self._normalize_file_name(config_path))
        text = path.read_text(encoding="utf-8")
        if (quoted_text := _quote_clock_times(text)) != text:
            loaded.config = OmegaConf.create(quoted_text)
        is_in_output_directory = (path.parent / "summary.json").exists()
        if is_in_output_directory and isinstance(loaded.config, DictConfig):
            _redirect_to_input_copy(loaded.config, path.parent)
        return loaded


def _quote_clock_times(text: str) -> str:
    """Quote each scalar such as 10:25, which YAML 1.1 would read as the base-60 number 625."""
    for token in reversed([*yaml.scan(text)]):
        if not (isinstance(token, yaml.ScalarToken) and token.plain):
            continue
        if _BASE_60_NUMBER.fullmatch(token.value):
            before = text[: token.start_mark.index]  # type: ignore[union-attr]
            after = text[token.end_mark.index :]  # type: ignore[union-attr]
            text = f"{before}'{token.value}'{after}"
    return text


def _redirect_to_input_copy(config: DictConfig, output_directory: Path) -> None:
    """Point `config.file` at the copy in `output_directory`, which may have been moved."""
    saved_path = Path(str(OmegaConf.select(config, "file", throw_on_resolution_failure=False)))
    if saved_path.parent.name == INPUT_COPY_DIRECTORY:
        copy_path = output_directory / INPUT_COPY_DIRECTORY / saved_path.name
    else:
        copy_path = output_directory / ARRAY_COPY_FILE_NAME
    if copy_path.name == saved_path.name and copy_path.is_file():
        config.file = str(copy_path).replace("${", r"\${")
