"""Parses `key=value` arguments: Hydra's grammar, plus fluxid's shorthands and literal text."""

import itertools
import math
import random
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from os import PathLike, fspath
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Glob, Quote, QuotedString, RangeSweep
from hydra.errors import HydraException

from fluxid_cli.config.settings import Columns
from fluxid_cli.errors import InputError

MAX_JOBS = 10_000  # per sweep; a heuristic guard against a mistyped range
OUTPUT_DIRECTORY_KEYS = {"hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir"}
PATH_KEYS = {"file", "source", "truth.path"}
# Groups that also accept a number, and the key that the number sets.
NUMERIC_SHORTHANDS = {"chi": "chi.value", "noise": "noise.sigma"}
_KEY_ALIASES = {"init": "initial_state", "horizon": "observations.horizon"}

# These keys take their text literally, because Hydra's grammar rejects many of the characters in
# paths, column headers and dates.
_TEXT_KEYS = OUTPUT_DIRECTORY_KEYS | PATH_KEYS | {"table.sheet", "table.decimal", "table.timezone"}
_COLUMN_KEYS = {f"columns.{role}" for role in Columns.__struct_fields__}
_NUMBER_OR_TEXT_KEYS = {"start", "train_until"} | _COLUMN_KEYS
_LITERAL_KEYS = _TEXT_KEYS | _NUMBER_OR_TEXT_KEYS | {"missing", "table.only"}

_SINGLE_LIST = re.compile(r"\[(?!.*\],\[).*\]")  # [a,b], but not the sweep [a],[b]
# Quoted text, or text up to the next comma that is outside brackets.
_LIST_ITEM = re.compile(r"""\s*('[^']*'|"[^"]*"|(?:[^,(\[]|[(\[][^)\]]*[)\]])+)""")
_SINGLE_ENTRY_MAPPING = re.compile(r"\{([^:{}]+):([^,{}]+)\}")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_NUMERIC_EXPRESSION = re.compile(r"null|range\(.*|[-+\d.,e]+")
_RESOLVER_CALL = re.compile(r"\$\{[^}]*:")  # such as ${oc.env:HOME}

Choices = dict[str, list[Any]]  # the values of each key; several only in a sweep
OptionLister = Callable[[str], list[str]]  # from a group's name to its options


class Override(NamedTuple):
    """One key and one value. If the key names a config group, the value is one of its options."""

    key: str
    value: Any

    @property
    def target_key(self) -> str:
        """The key that is set: `chi=200` sets `chi.value`."""
        is_number = isinstance(self.value, int | float) and not isinstance(self.value, bool)
        return NUMERIC_SHORTHANDS.get(self.key, self.key) if is_number else self.key

    @property
    def is_literal(self) -> bool:
        """Whether text in the value is taken as it is, without interpolation."""
        return self.key in _LITERAL_KEYS


def parse_overrides(
    arguments: Iterable[str], sweep: bool = False, list_options: OptionLister = lambda _: []
) -> Choices:
    """Parse `key=value` arguments into the values of each key.

    Args:
        arguments: The arguments. Hydra's `+` and `++` prefixes are accepted and ignored.
        sweep: Whether a key may have more than one value.
        list_options: Returns the options of a group, for `glob(...)`.
    """
    choices: Choices = {}
    for argument in arguments:
        prefixed_key, separator, text = argument.partition("=")
        key = prefixed_key.lstrip("+")
        if not separator or not re.fullmatch(r"[\w./]+", key):
            raise InputError(f"{argument}: expected key=value")
        key = _expand_key_alias(key)
        values = _parse_literal_values(key, text, sweep)
        if values is None:
            values = _parse_with_hydra_grammar(key, text, list_options)
        if len(values) > 1 and not sweep:
            raise InputError(f"{key}: got {len(values)} values; add -m to sweep over them")
        if not values:
            raise InputError(f"{key}: {text} holds no values")
        choices[key] = values
    return choices


def parse_keyword_overrides(keywords: Mapping[str, Any]) -> list[Override]:
    """Convert Python keywords such as `chi=200, ensemble={"size": 50}` to overrides."""
    overrides = []
    for key, value in keywords.items():
        if _is_section(key, value):
            nested = {f"{key}.{name}": item for name, item in value.items()}
            overrides += parse_keyword_overrides(nested)
            continue
        if hasattr(value, "tolist"):  # a NumPy array or scalar
            value = value.tolist()
        if isinstance(value, PathLike):
            value = fspath(value)
        overrides.append(Override(_expand_key_alias(key), value))
    return overrides


def expand_sweep(choices: Choices) -> list[list[Override]]:
    """Return the overrides of each job: every combination, with the last key varying fastest."""
    job_count = math.prod(map(len, choices.values()))
    if job_count > MAX_JOBS:
        raise InputError(f"the sweep has {job_count:,} jobs; expected at most {MAX_JOBS:,}")
    return [list(map(Override, choices, values)) for values in itertools.product(*choices.values())]


def format_override(override: Override) -> str:
    """Return `override` as a `key=value` argument in Hydra's grammar."""
    return f"{override.key}={_format_value(override.value)}"


def _format_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_format_value, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_format_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str) and not re.fullmatch(r"[A-Za-z_][\w./-]*", value, re.ASCII):
        return QuotedString(value, Quote.single).with_quotes()
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(value)


def _is_section(key: str, value: Any) -> bool:
    """Return whether `value` is a mapping of config keys, rather than one value.

    A time series (any mapping with `times`), a boundary condition and a row filter are values.
    """
    if not isinstance(value, Mapping):
        return False
    return "times" not in value and not key.startswith(("boundary.", "table.only"))


def _expand_key_alias(key: str) -> str:
    head, dot, tail = key.partition(".")
    return _KEY_ALIASES.get(head, head) + dot + tail


def _parse_literal_values(key: str, text: str, sweep: bool) -> list[Any] | None:
    """Return the values of a key that takes literal text, or None if Hydra's grammar applies."""
    if key in ("columns.c", "missing") and _SINGLE_LIST.fullmatch(text):
        items = _LIST_ITEM.findall(text[1:-1])
        return [[_parse_number_or_text(item.strip()) for item in items]]
    if key == "table.only" and (match := _SINGLE_ENTRY_MAPPING.fullmatch(text)):
        column = match[1].strip("'\" ")
        return [{column: _parse_number_or_text(match[2].strip())}]
    if key not in _TEXT_KEYS and key not in _NUMBER_OR_TEXT_KEYS:
        return None
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    if is_quoted:
        return [text[1:-1]]
    if key in _NUMBER_OR_TEXT_KEYS and _NUMERIC_EXPRESSION.fullmatch(text):
        return None
    if sweep and key not in OUTPUT_DIRECTORY_KEYS and text != ",":  # as in table.decimal=,
        return list(text.split(","))
    return [text]


def _parse_number_or_text(text: str) -> float | str:
    """Parse an item that Hydra's grammar may reject: a header, or a sentinel such as <0.01."""
    if _NUMBER.fullmatch(text):
        return int(text) if text.isdigit() else float(text)
    return text.strip("'\"")


def _parse_with_hydra_grammar(key: str, text: str, list_options: OptionLister) -> list[Any]:
    if _RESOLVER_CALL.search(text):
        raise InputError(f"{key}: expected a value or ${{another.key}}, not a resolver")
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        if key in _NUMBER_OR_TEXT_KEYS:
            return [text]
        raise InputError(f"{key}: cannot read {text!r}; quote it if it is text") from None
    parsed = override.value()
    if override.is_sweep_override():
        values = _list_sweep_values(key, parsed, list_options)
    else:
        values = [parsed]
    if getattr(parsed, "shuffle", False):
        random.Random(0).shuffle(values)  # a fixed seed, so that the sweep can be resumed
    if key == "chi" and len(values) == 1 and isinstance(values[0], list):
        values = values[0]  # chi=[1,2] is a sweep, like chi=1,2
    return [_unquote(value) for value in values]


def _list_sweep_values(key: str, sweep: Any, list_options: OptionLister) -> list[Any]:
    if isinstance(sweep, Glob):
        return sweep.filter(list_options(key))
    if isinstance(sweep, ChoiceSweep):
        return list(sweep.list)
    if not isinstance(sweep, RangeSweep):
        raise InputError(f"{key}: expected a comma-separated list or range(start,stop,step)")
    # Decimal arithmetic, so that range(0.1,0.4,0.1) excludes 0.4.
    start, stop, step = (Decimal(str(number)) for number in (sweep.start, sweep.stop, sweep.step))
    if not (step and (start + stop + step).is_finite() and (stop - start) / step <= MAX_JOBS):
        raise InputError(f"{key}: expected a range of at most {MAX_JOBS:,} values")
    value_type = int if isinstance(sweep.start, int) and isinstance(sweep.step, int) else float
    value_count = math.ceil((stop - start) / step)
    return [value_type(start + index * step) for index in range(value_count)]


def _unquote(value: Any) -> Any:
    """Replace each of Hydra's `QuotedString`s in `value` by its text."""
    if isinstance(value, list):
        return [_unquote(item) for item in value]
    if isinstance(value, dict):
        return {_unquote(key): _unquote(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
