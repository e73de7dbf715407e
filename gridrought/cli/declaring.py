"""How a command is declared: a function whose parameters say where its options come from.

A parameter is an argument or option of the command's own, as in typer; or `Options`, which stands
for those of the Python function; or a dataclass that groups any of these.
"""

import contextlib
import dataclasses
import inspect
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar, get_args

import typer

from gridrought.cli.head_start import head_start
from gridrought.cli.values import help_text, read_value, spelled
from gridrought.errors import OptionError
from gridrought.signatures import Option, signature_of, summary_of

Keywords: TypeAlias = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., None])

# The headings of `gridrought --help`, in their order.
PANELS = INDICES, ANALYSIS, FORECASTS, DATA, LEARNING, STUDIES = (
    "Indices",
    "Analysis",
    "Forecasts",
    "Data",
    "Learning",
    "Studies and reports",
)
_OUTPUTS = ("output", "save", "paths")
_OPPOSITES = {"by_month": "--whole-record", "day_first": "--month-first"}
_METAVARS = {"period": "PERIOD", "dict": "NAME=VALUE", "str": "TEXT", "any": "TEXT"}
_METAVARS |= {"float": "NUMBER", "int": "N", "list": "LIST"}


@dataclass(frozen=True)
class OptionsOf:
    """The options of `functions`, by default of the command's own. Only those given are passed.

    `renamed` gives an option another name in the command, and `readers` another way to read its
    text. A list may be given with commas or item by item; those in `repeated` only item by item.
    """

    functions: Sequence[str] = ()
    only: Collection[str] | None = None
    without: Collection[str] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)
    readers: Mapping[str, Callable[[str], Any]] = field(default_factory=dict)
    repeated: Collection[str] = ()
    panel: str | None = None

    def options(self, own: str) -> dict[str, Option]:
        """By their names in the command. What several functions share has a default if one."""
        found: dict[str, Option] = {}
        for function in self.functions or [own]:
            signature = signature_of(function)
            asked = {n: o for n, o in signature.inputs.items() if n in (self.only or ())}
            for name, option in (asked | signature.options).items():
                first = found.setdefault(name, option)
                default = first.default if first.default == option.default else None
                kinds = tuple(dict.fromkeys(first.kinds + option.kinds))
                found[name] = dataclasses.replace(first, kinds=kinds, default=default)
        return {
            self.renamed.get(name, name): option
            for name, option in found.items()
            if name not in self.without
            and (self.only is None or name in self.only)
            and any(kind.name != "none" for kind in option.kinds)
        }

    def read(self, name: str, option: Option, given: Any) -> Any:
        if isinstance(given, bool) or option.name in self.repeated:
            return given
        given = given if isinstance(given, str) else ",".join(given)
        if option.name not in self.readers:
            return read_value(option, _flag(name), given)
        try:
            return self.readers[option.name](given)
        except ValueError:
            raise OptionError(f"{_flag(name)} {given} is not allowed. See --help.") from None


Options: TypeAlias = Annotated[Keywords, OptionsOf()]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _is_switch(option: Option) -> bool:
    """`tune: bool | dict = False` is one too. `zones: str | bool | None` is not."""
    kinds = {kind.name for kind in option.kinds}
    return isinstance(option.default, bool) or kinds <= {"bool", "none"}


def _declaration(name: str, option: Option) -> str:
    opposite = _OPPOSITES.get(name) or _flag(f"no_{name}")
    return f"{_flag(name)}/{opposite}" if _is_switch(option) else _flag(name)


def _parameter(name: str, option: Option, source: OptionsOf, flags: Mapping[str, str]) -> Any:
    """Typer is given text, and no default: the function has its own."""
    declaration = _declaration(name, option)
    shown = "" if option.default in (None, ()) else spelled(option.default)
    metavar = next((text for kind, text in _METAVARS.items() if option.takes(kind)), "FILE")
    kind: Any = list[str] if option.takes("list", "dict") and not option.takes("path") else str
    if _is_switch(option):
        kind, (on, _, off) = bool, declaration.partition("/")
        if shown:
            shown = (on if option.default else off).removeprefix("--")
    details = typer.Option(
        declaration,
        help=help_text(option, flags).replace("[", r"\["),
        metavar=None if kind is bool else "FILE" if option.takes("path") else metavar,
        show_default=shown or False,
        rich_help_panel=source.panel,
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if option.is_required else None,
        annotation=Annotated[kind | None, details],
    )


def _source(parameter: inspect.Parameter) -> OptionsOf | None:
    return next((x for x in get_args(parameter.annotation) if isinstance(x, OptionsOf)), None)


def _leaves(group: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(group).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            yield from _leaves(parameter.annotation)  # type: ignore[arg-type]
        else:
            yield parameter


def _refuse_replacing(inputs: list[str], given: Keywords) -> None:
    outputs = [given[name] for name in _OUTPUTS if given.get(name)]
    outputs += Path(given["tables"]).expanduser().glob("*.csv") if given.get("tables") else ()
    if any("://" in str(path) or Path(path).expanduser().exists() for path in outputs):
        from gridrought.io.files import refuse_replacing

        refuse_replacing(inputs, outputs)


@dataclass(frozen=True)
class Command:
    """`function` is the Python function that it stands for, and `run` does its work."""

    run: Callable[..., None]
    function: str
    panel: str
    without: Collection[str]

    @property
    def summary(self) -> str:
        return inspect.getdoc(self.run) or summary_of(self.function).replace("`", "")

    def _derived(self, source: OptionsOf) -> dict[str, Option]:
        """An option that the command declares itself takes the place of the function's."""
        own = {p.name for p in _leaves(self.run) if not _source(p)} | {*self.without}
        return {n: o for n, o in source.options(self.function).items() if n not in own}

    def flags(self) -> dict[str, str]:
        """The command's spelling of each Python keyword."""
        found = {p.name: _flag(p.name) for p in _leaves(self.run) if p.name in ("period", "scale")}
        for source in filter(None, map(_source, _leaves(self.run))):
            found |= {o.name: _declaration(n, o) for n, o in self._derived(source).items()}
        return found

    def parameters(self) -> list[inspect.Parameter]:
        """As typer takes them. An option that two functions share is given once, for both."""
        found: dict[str, inspect.Parameter] = {}
        flags = self.flags()
        # The command's own function describes an option best, so the readers come last.
        for leaf in sorted(_leaves(self.run), key=lambda p: bool(getattr(_source(p), "panel", 0))):
            if source := _source(leaf):
                for name, option in self._derived(source).items():
                    found.setdefault(name, _parameter(name, option, source, flags))
            elif leaf.name not in self.without:
                found.setdefault(leaf.name, leaf.replace(kind=leaf.KEYWORD_ONLY))
        return list(found.values())

    def _arguments(
        self, group: Callable[..., Any], given: Keywords, stack: contextlib.ExitStack
    ) -> Keywords:
        found: Keywords = {}
        for name, parameter in inspect.signature(group).parameters.items():
            if source := _source(parameter):
                found[name] = {
                    option.name: source.read(flag, option, given[flag])
                    for flag, option in self._derived(source).items()
                    if given[flag] is not None
                }
            elif dataclasses.is_dataclass(parameter.annotation):
                inner: Any = parameter.annotation
                found[name] = inner(**self._arguments(inner, given, stack))
                if hasattr(found[name], "around_command"):
                    stack.enter_context(found[name].around_command())
            elif name not in self.without:
                found[name] = given[name]
        return found

    def _named_inputs(self, given: Keywords) -> Iterator[str]:
        """The texts that may name files. A word such as spi is not the folder of that name."""
        for leaf in _leaves(self.run):
            if source := _source(leaf):
                for name, option in self._derived(source).items():
                    if given[name] and option.takes("path", "array", "dataset", "table"):
                        yield from given[name] if isinstance(given[name], list) else [given[name]]
            elif isinstance(value := given.get(leaf.name), list):
                yield from value
            elif isinstance(value, str) and leaf.name not in (*_OUTPUTS, "tables"):
                yield from [value] if Path(value).suffix or not os.path.isdir(value) else []

    def __call__(self, given: Keywords) -> None:
        inputs = list(self._named_inputs(given))
        inputs += [text.partition("=")[2] for text in inputs if "=" in text]
        with contextlib.ExitStack() as stack:
            where = (given.get(name) for name in ("workers", "memory", "scheduler"))
            stack.enter_context(head_start(inputs, *where))
            if "overwrite" in given:  # before any check that would advise it
                _refuse_replacing(inputs, given)
            self.run(**self._arguments(self.run, given, stack))


COMMANDS: dict[str, Command] = {}


def command(
    panel: str,
    name: str | None = None,
    *,
    function: str | None = None,
    without: Collection[str] = (),
) -> Callable[[Function], Function]:
    """Declare a command. By default it is named like the decorated function, and so is the Python
    `function` that it stands for. That gives it its options and, if it has no docstring, its help.
    """

    def declare(run: Function) -> Function:
        own = name or run.__name__
        COMMANDS[own.replace("_", "-")] = Command(run, function or own, panel, without)
        return run

    return declare
