"""The package's exceptions, input validation, and the handling of stop signals."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_MAX_VALUE_LENGTH = 80  # characters of an invalid value that a message quotes; one terminal line


class InputError(ValueError):
    """Invalid input. The message names the key, or the file and row, and what was expected."""


class RunError(RuntimeError):
    """The input was valid, but the computation could not finish."""


def require(condition: object, key: str, expected: str, actual: object = None) -> None:
    """Raise `InputError("key: expected ..., got ...")` unless `condition` is true.

    Args:
        condition: The requirement.
        key: The config key, or the file and row, that the user must change.
        expected: A description of the valid values.
        actual: The invalid value, or None to leave it out of the message.
    """
    if condition:
        return
    message = f"{key}: expected {expected}"
    if isinstance(actual, tuple):
        actual = list(actual)  # as the user would type it
    if actual is not None:
        message += f", got {str(actual)[:_MAX_VALUE_LENGTH]}"
    raise InputError(message)


def describe_error(error: BaseException) -> str:
    """Return the first line of the message, prefixed by the type if the error is unexpected."""
    first_line = str(error).strip().partition("\n")[0]
    if isinstance(error, InputError | RunError):
        return first_line
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")


@contextmanager
def handle_stop_signals(handler: Callable[[int, Any], object]) -> Iterator[None]:
    """Route SIGINT and SIGTERM to `handler`. Does nothing outside the main thread."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    stop_signals = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    previous_handlers = {number: signal.signal(number, handler) for number in stop_signals}
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)


@contextmanager
def defer_stop_signals() -> Iterator[None]:
    """Defer SIGINT and SIGTERM until the block has ended."""
    received_signals: list[int] = []
    with handle_stop_signals(lambda number, _: received_signals.append(number)):
        yield
    if received_signals:
        signal.raise_signal(received_signals[0])
