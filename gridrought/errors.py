"""The errors and the warning that gridrought raises. Each message gives the bad value and a fix."""

import ast
import contextlib
import difflib
import importlib
import inspect
import os
import re
import warnings
from collections.abc import Iterable
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")

ADVICE = re.compile(r"""`(\w+=(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^`'"])+)`""")


class GridroughtError(Exception):
    """Base of every error that gridrought raises on purpose."""


class InputError(GridroughtError, ValueError):
    """The data or a file cannot be used as it is."""


class UnitsError(InputError):
    """Units are absent, unknown, or contradicted by the values."""


class CalibrationError(InputError):
    """The calibration period is too short or not covered by the data."""


class AbsentVariableError(InputError):
    """The files hold nothing for the variables `names`."""

    def __init__(self, message: str, names: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


class OptionError(GridroughtError, ValueError):
    """An option has a value that is not allowed."""


class OutputError(GridroughtError, OSError):
    """A result cannot be written where it was asked for."""


class MissingExtraError(GridroughtError, ImportError):
    """A feature needs an optional dependency."""


class GridroughtWarning(UserWarning):
    """The result is usable, with a caveat."""


class LeftOutWarning(GridroughtWarning):
    """What a call left out or altered, with the counts."""


def warn(message: str | GridroughtWarning) -> None:
    """Warn at the user's own line, however deep in the package this is called."""
    ours, level = (os.path.dirname(__file__), contextlib.__file__), 1
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, GridroughtWarning, stacklevel=level)


def advice(**options: object) -> str:
    """Options that settle a doubt, for a message. The values are literals.

    They are spelled for Python, between backticks. A command respells them as it prints, so the
    code that advises need not know who is asking. The first advice in a message is the one to try.

    >>> print(f"Pass {advice(variables={'pr': 'Eau (mm)'}, day_first=False)}.")
    Pass `variables={'pr': 'Eau (mm)'}, day_first=False`.
    """
    return "`" + ", ".join(f"{name}={value!r}" for name, value in options.items()) + "`"


def _options_in(text: str) -> dict[str, object]:
    try:
        call = ast.parse(f"f({text})", mode="eval").body
        return {word.arg: ast.literal_eval(word.value) for word in getattr(call, "keywords", ())}
    except (SyntaxError, ValueError):  # other text between backticks
        return {}


def advised(message: object) -> list[dict[str, object]]:
    """The options of each `advice` in a message."""
    return list(filter(None, map(_options_in, ADVICE.findall(str(message)))))


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message: the first few, and how many more."""
    names = [str(name) for name in names]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def span(first: str, last: str) -> str:
    """Two dates for a message, or one if they are the same."""
    return first if first == last else f"{first} to {last}"


def suggestion(value: object, allowed: Iterable[object]) -> str:
    """The sentence that follows a wrong name: the nearest match and all that are allowed."""
    names = [str(name) for name in allowed]
    close = difflib.get_close_matches(str(value).lower(), names, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}Choose from: {', '.join(names)}."


def choose(option: str, value: T, allowed: Iterable[T]) -> T:
    """Return `value` if it is allowed, else raise an error that lists what is."""
    allowed = list(allowed)
    if value not in allowed:
        raise OptionError(f"{option}={value!r} is not known. {suggestion(value, allowed)}")
    return value


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which comes with the {extra!r} extra: "
            f'run pip install "gridrought[{extra}]".'
        ) from error
