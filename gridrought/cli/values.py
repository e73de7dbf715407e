"""An option's text as the value that its function takes, and Python's spelling as a command's."""

import ast
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from gridrought.errors import ADVICE, OptionError, advised
from gridrought.signatures import Kind, Option

_WORDS = {"int": "a whole number", "float": "a number", "none": "none", "bool": "true or false"}
# A docstring's examples have no single quotes, which there are apostrophes.
_EXAMPLE = r'"[^"]*"|\{[^{}]*\}|\([^()]*\)|\[[^\[\]]*\]'
_LITERAL = rf"'[^']*'|{_EXAMPLE}"
_KEYWORD = re.compile(
    rf"`[^`]*`|(?<![\w(.-])(\w+)=({_LITERAL}|-?\d+(?:\.\d+)?(?:e-?\d+)?|True|False|None|(?=[ .,]))"
)
_IRREGULAR = {
    "variables": "--variable",
    "columns": "--column",
    "day_first": "--day-first/--month-first",
}
_ANY = (Kind("int"), Kind("float"), Kind("list", (Kind("int"), Kind("float"))), Kind("str"))
# The forms that say most are tried first.
_ORDER = ("none", "bool", "period", "int", "float", "dict", "list", "any", "str", "path")


def pairs(flag: str, items: Sequence[str] | None, bare: str | None = None) -> dict[str, str]:
    """Repeated NAME=VALUE options. A value on its own belongs to `bare`."""
    found: dict[str, str] = {}
    for item in items or ():
        name, equals, value = item.partition("=")
        if not equals and bare is None:
            raise OptionError(f"{flag} {item} lacks a name. Write it as {flag} NAME={item}.")
        name, value = (name, value) if equals else (str(bare), item)
        if found.setdefault(name, value) != value:
            raise OptionError(f"{flag} gives both {found[name]} and {value}. Keep one.")
    return found


def named_files(items: list[str]) -> dict[str, list[str]]:
    """The files of each product, from NAME=FILES."""
    files: dict[str, list[str]] = {}
    for item in items:
        ((name, path),) = pairs("The product", [item]).items()
        files.setdefault(name, []).append(path)
    return files


def _as_kind(text: str, kind: Kind) -> Any:
    match kind.name:
        case "none" | "bool":
            words = {"none": None} if kind.name == "none" else {"true": True, "false": False}
            return words[text.lower()]
        case "int":
            return int(text)
        case "float":
            return float(text)
        case "list":
            return [parse(part.strip(), kind.items) for part in text.split(",")]
        case "dict":
            named = (part.split("=") for part in re.split(r",(?=[^,]*=)", text))
            return {name.strip(): parse(value, kind.items) for name, value in named}
        case "any":
            return parse(text, _ANY)
    return text


def parse(text: str, kinds: Sequence[Kind]) -> Any:
    """`text` in the first of `kinds` that it fits. A list needs a comma, if there is a choice.

    >>> whole = Kind("int")
    >>> [parse(text, [whole, Kind("list", (whole,))]) for text in ("3", "3,12")]
    [3, [3, 12]]
    """
    known = [kind for kind in kinds if kind.name in _ORDER]
    known.sort(key=lambda k: (k.name == "list" and "," not in text, _ORDER.index(k.name)))
    for kind in known:
        try:
            return _as_kind(text, kind)
        except (KeyError, ValueError):
            continue
    raise ValueError(text)


def _described(kind: Kind) -> str | None:
    if kind.name == "list":
        return "several with commas"
    return "NAME=VALUE, with commas" if kind.name == "dict" else _WORDS.get(kind.name)


def read_value(option: Option, flag: str, text: str) -> Any:
    """The value of `option`. Where it takes data, the text names a file, which is opened."""
    # None is had by leaving the option out, so the word can be a name of its own.
    is_word = option.default is None and option.takes("str", "path", "any")
    skipped = ["none"] if is_word else []
    if option.takes("path"):  # whose name may hold any sign
        skipped += ["list", "dict"]
    try:
        return parse(text, [kind for kind in option.kinds if kind.name not in skipped])
    except ValueError:
        if option.takes("array", "dataset", "table"):
            from gridrought.io.files import open_option

            return open_option(option, text)
    kinds = [item for kind in option.kinds for item in (*kind.items, kind)]
    allowed = ", or ".join(dict.fromkeys(filter(None, map(_described, kinds))))
    raise OptionError(f"{flag} {text} is not allowed. Give {allowed}.")


def spelled(value: Any, is_period: bool = False) -> str:
    """A value as it is typed after an option.

    >>> spelled({"vci": 0.7, "tci": 0.3}), spelled(("1991-03", None), is_period=True)
    ('vci=0.7,tci=0.3', '1991-03/')
    """
    if isinstance(value, Mapping):
        return ",".join(f"{name}={spelled(item)}" for name, item in value.items())
    if isinstance(value, list | tuple) and is_period:
        mark = "-" if all(isinstance(end, int) for end in value) else "/"
        return mark.join(str(end or "") for end in value)
    if isinstance(value, list | tuple):
        return ",".join(map(spelled, value))
    return "none" if value is None else str(value)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return ...


def help_text(option: Option, flags: Mapping[str, str]) -> str:
    """An option's description, with its examples written as they are typed."""

    def example(found: re.Match[str]) -> str:
        value = _literal(found[0])
        is_example = isinstance(value, list | tuple | dict) or found[0].startswith('"')
        return spelled(value, option.takes("period")) if is_example else found[0]

    text = re.sub(_EXAMPLE, example, as_command(option.text, flags))
    text = re.sub(
        r"`(\w+)`(?! dim)", lambda found: flags.get(found[1], found[1]).split("/")[0], text
    )
    return re.sub(r"\bNone\b", "none", text).replace("`", "")


def _typed(name: str, value: Any, declaration: str) -> str | None:
    """One option as it is typed. None for a switch that cannot be turned off."""
    flag, _, opposite = declaration.partition("/")
    if isinstance(value, bool):
        return flag if value else opposite or None
    if isinstance(value, dict):
        items = [{key: item} for key, item in value.items()]
    else:  # a text may hold a comma, so each repeats the flag
        has_text = isinstance(value, list) and any(isinstance(item, str) for item in value)
        items = value if has_text else [value]
    is_period = name in ("calibration", "period", "reference", "future")
    return " ".join(f"{flag} {shlex.quote(spelled(item, is_period))}" for item in items)


def for_command_line(message: str) -> str:
    """`message` with each `advice` in it as flags.

    >>> for_command_line("Pass `variables={'pr': 'Eau (mm)'}, day_first=False`.")
    "Pass `--variable 'pr=Eau (mm)' --month-first`."
    """

    def rewritten(found: re.Match[str]) -> str:
        words = []
        for options in advised(found[0]):
            for name, value in options.items():
                flag = name.replace("_", "-")
                words.append(_typed(name, value, _IRREGULAR.get(name, f"--{flag}/--no-{flag}")))
        return f"`{' '.join(map(str, words))}`" if words else found[0]

    return ADVICE.sub(rewritten, message)


def as_command(message: str, flags: Mapping[str, str]) -> str:
    """`message` with its advice, and each keyword among `flags`, as the option that sets it.

    >>> as_command("Use units={'pr': 'mm/day'} or tune=False.", {"units": "--units"})
    'Use --units pr=mm/day or tune=False.'
    """

    def rewritten(found: re.Match[str]) -> str:
        name, value = found[1], _literal(found[2] or "True")  # `name=` alone gives the bare flag
        if name not in flags or value is ...:
            return found[0]
        return _typed(name, value, flags[name]) or found[0]

    if "units" in flags:
        message = re.sub(r"attrs\['units'\] = (?=')", "units=", message)
        message = message.replace("attrs['units']", "units= ").replace("= ,", "=,")
        message = message.replace(", or read the file with gd.open_product", "")
    return " ".join(_KEYWORD.sub(rewritten, for_command_line(message)).split())
