"""Each command as a function. All take overrides as text, as a list, as a mapping or as keywords.

They raise `InputError` for bad input, and `RunError` if the work fails. With `progress=True` they
print what the command would.
"""

import itertools
import os
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from fluxid_cli.api.result import Result, load
from fluxid_cli.api.user_functions import build_user_law, tabulate_truth
from fluxid_cli.config.compose import ConfigComposer
from fluxid_cli.config.files import ARRAY_COPY_FILE_NAME
from fluxid_cli.config.overrides import (
    Override,
    expand_sweep,
    parse_keyword_overrides,
    parse_overrides,
)
from fluxid_cli.config.settings import USER_LAW_NAME, RunSettings
from fluxid_cli.config.validation import parse_settings
from fluxid_cli.jobs.job import execute_job
from fluxid_cli.pde.flux_laws import FluxLaw
from fluxid_cli.progress import PrintProgress, ProgressCallback

_COLUMN_NAMES = ("t", "x", "c", "sigma")
Overrides = str | Iterable[str] | Mapping[str, Any]
Source = Result | str | os.PathLike[str]


def run(*overrides: Overrides, progress: bool = False, **keys: Any) -> Result:
    """Simulate noisy data from a known flux, identify the flux and score it.

    `run("chi=200", "init=jump")`, `run(["chi=200"])` and `run(chi=200, ensemble={"size": 50})`
    all work. `truth` may be a function from c (n,) to f (n,).
    """
    truth = keys.get("truth")
    if not callable(truth):
        return _execute_command("run", _parse_arguments(overrides, keys), progress)
    parsed = _parse_arguments(overrides, keys | {"truth": "sampled"})
    c_range = parse_settings(_get_composer("run").compose(parsed).job, RunSettings).c_range
    truth_values = Override("truth.values", tabulate_truth(truth, c_range))
    return _execute_command("run", [*parsed, truth_values], progress)


def fit(source: Any = None, *overrides: Any, **keys: Any) -> Result:
    """Identify the flux from measurements.

    `source` is the path of a table or a YAML case, or the readings themselves: `fit(t, x, c)`,
    `fit((t, x, c))`, `fit(t=..., x=..., c=...)`, a mapping or a DataFrame, each with an optional
    fourth column `sigma`. `c` is (readings,), or a matrix (times, positions).

    `law` may be a function of c (n,) and of its parameters by name, each (members, 1), which
    returns f (members, n). `parameters={"a": (0, 5)}` then gives the bounds of their priors.
    """
    return _execute_on_readings("fit", source, overrides, keys)


def compare(source: Any = None, *overrides: Any, **keys: Any) -> Result:
    """Rank the field's laws, any `law` that is given, and the free curve by their evidence.

    The arguments are those of `fit`. The result is the best candidate's fit, with the ranking in
    `result.summary["comparison"]`.
    """
    return _execute_on_readings("compare", source, overrides, keys)


def predict(source: Source, *overrides: Overrides, progress: bool = False, **keys: Any) -> Result:
    """Estimate the state between sensors, or forecast it, from a result or its directory.

    `result["predictions"]` holds `mean`, `q05` and `q95` (data,), at the `t` and `where` of
    `result["observed_data"]`.
    """
    parsed = _parse_arguments(overrides, keys | {"source": _get_source_path(source)})
    return _execute_command("predict", parsed, progress)


def design(
    source: Source | None = None, *overrides: Overrides, progress: bool = False, **keys: Any
) -> Result:
    """Propose the next experiment, from a result or its directory, or else from the prior.

    `fluxid run` simulates it from the `rehearsal.yaml` in the output directory.
    """
    parsed = _parse_arguments(overrides, keys | {"source": _get_source_path(source)})
    return _execute_command("design", parsed, progress)


def _get_source_path(source: Source | None) -> str | os.PathLike[str] | None:
    return source.folder if isinstance(source, Result) else source


def _execute_on_readings(
    command: str, source: Any, overrides: tuple, keys: dict[str, Any]
) -> Result:
    """Run `fit` or `compare` on a file, or on readings in any of the forms that `fit` lists."""
    progress = keys.pop("progress", False)
    law = None
    if callable(keys.get("law")):
        law = build_user_law(keys["law"], keys.pop("parameters", None))
        keys["law"] = USER_LAW_NAME
    if isinstance(source, str | os.PathLike):
        parsed = _parse_arguments(overrides, keys | {"file": source})
        return _execute_command(command, parsed, progress, law)

    if source is None:  # fit(t=..., x=..., c=...)
        source = {name: keys.pop(name) for name in _COLUMN_NAMES if name in keys}
    elif not hasattr(source, "keys"):
        more_columns = tuple(itertools.takewhile(_is_array, overrides))
        if more_columns:  # fit(t, x, c)
            source = (source, *more_columns)
            overrides = overrides[len(more_columns) :]

    from fluxid_cli.data.io.in_memory import to_frame  # loads pandas

    parsed = _parse_arguments(overrides, keys | {"file": ARRAY_COPY_FILE_NAME})
    return _execute_command(command, parsed, progress, law, to_frame(source))


def _is_array(argument: Any) -> bool:
    """Whether a positional argument holds numbers, as opposed to overrides."""
    if isinstance(argument, str | Mapping):
        return False
    return not all(isinstance(item, str) for item in argument)


def _parse_arguments(overrides: Iterable[Overrides], keys: Mapping[str, Any]) -> list[Override]:
    """Return the positional overrides in order, followed by the keywords."""
    parsed = []
    for argument in (*overrides, keys):
        if isinstance(argument, Mapping):
            parsed += parse_keyword_overrides(argument)
        else:
            texts = [argument] if isinstance(argument, str) else argument
            parsed += expand_sweep(parse_overrides(texts))[0]
    return parsed


def _execute_command(
    command: str,
    overrides: list[Override],
    prints_progress: bool,
    law: FluxLaw | None = None,
    frame: Any = None,
) -> Result:
    composed = _get_composer(command).compose_single_job(overrides)
    output_directory = composed.get_output_directory()
    progress = PrintProgress() if prints_progress else ProgressCallback()
    result = execute_job(command, composed.job, output_directory, progress, frame=frame, law=law)
    return load(result.folder)


@cache
def _get_composer(command: str) -> ConfigComposer:
    return ConfigComposer(command)
