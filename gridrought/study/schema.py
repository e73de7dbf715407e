"""What a study file may hold. Keys and types are those of the Python functions' keywords."""

import contextlib
import datetime
import glob
import json
import os
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gridrought.errors import GridroughtError, InputError, OptionError, advice, advised, suggestion
from gridrought.indices.definition import INDEX_NAMES
from gridrought.io.files import open_option
from gridrought.io.tables import is_table
from gridrought.signatures import Kind, Option, signature_of

FORMAT_VERSION = 1
MAX_BYTES, MAX_DOTS = 100_000, 500  # parsing takes the square of a dotted key's depth
_MOST_PROBLEMS = 10
_MISPLACED = {name: f"Its section is [index.{name}]." for name in INDEX_NAMES} | {
    "freq": "Put it at the top of the file, before any section."
}
_TEXTS = ("str", "path", "table", "array", "dataset")  # the last four are the names of files
_TYPES = {"bool": (bool,), "int": (int,), "float": (int, float), "period": (str, int, list)}
_TYPES |= dict.fromkeys(_TEXTS, (str,))  # type: ignore[arg-type]
_WORDS = {"bool": "true or false", "int": "a whole number", "float": "a number", "dict": "a table"}
_WORDS |= {"period": "a period such as [1991, 2020]"} | dict.fromkeys(_TEXTS, "text in quotes")
_PLURALS = {"int": "whole numbers", "float": "numbers", "str": "texts"}
Keys = dict[str, Any]


@dataclass(frozen=True)
class DataFile:
    """A file named for an option that takes data, to be opened when the study runs."""

    option: Option
    path: str


def _as_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(k)} = {_as_toml(v)}" for k, v in value.items()) + " }"
    return json.dumps("none" if value is None else value, ensure_ascii=False)


@dataclass(frozen=True)
class Study:
    """The checked sections, with every path resolved. `files` are the inputs that each names."""

    path: Path
    freq: str
    sections: dict[str, Keys]
    files: dict[str, list[str]]

    @property
    def folder(self) -> Path:
        folder = self.sections.get("write", {}).get("folder", "results")
        if "://" in folder:
            raise OptionError(f"{self.path}: write.folder {folder} is a URL. Give a local folder.")
        return self.path.parent / os.path.expanduser(folder)

    @property
    def has_predictors(self) -> bool:
        """Whether a forecast may read any variable, besides those of its index."""
        sections = (self.sections.get(name, {}) for name in ("forecast", "backtest", "rain_needed"))
        return any(keys.keys() & {"predictors", "setup"} for keys in sections)

    def keys(self, section: str, part: str | None = None) -> Keys:
        """As a function takes them, with any files of data opened."""
        keys = self.sections[section][part] if part else self.sections.get(section, {})
        return {
            name: open_option(value.option, value.path) if isinstance(value, DataFile) else value
            for name, value in keys.items()
        }

    @contextlib.contextmanager
    def within(self, section: str) -> Iterator[None]:
        """An error names the section, and gives its advice as lines for the file."""
        try:
            yield
        except GridroughtError as error:
            message = str(error)
            for options in advised(message):
                lines = " and ".join(f"`{name} = {_as_toml(v)}`" for name, v in options.items())
                message = message.replace(advice(**options), lines)
            raise type(error)(f"{self.path}, [{section}]: {message}") from error


def _of(function: str, *without: str) -> dict[str, Option]:
    options = signature_of(function).options
    return {name: option for name, option in options.items() if name not in ("freq", *without)}


def _own(**kinds: str) -> dict[str, Option]:
    """Keys that no function has. "int[]" is one whole number or a list of them."""
    found = {}
    for name, text in kinds.items():
        one = Kind(text.removesuffix("[]"), (Kind("any"),) if text == "dict" else ())
        found[name] = Option(name, (one, Kind("list", (one,))) if "[]" in text else (one,))
    return found


_OF_THE_INDEX = ("index", "scale", "calibration")
_OF_THE_OUTLOOK = ("lead", "model", "outlook_options", "outlook", "backtest", "trigger")
_OF_THE_STUDY = ("calibration", "pet", "data", "overwrite", *_OF_THE_OUTLOOK)
_CLASSES_OF = _own(index="str", scale="int", scheme="str", zones="path", name_column="str")
_SECTIONS: dict[str, Callable[[], dict[str, Option]]] = {
    "sample": lambda: _of("sample"),
    "merge": lambda: (
        _of("merge_products", "params", "with_parameters") | _own(products="dict", gauges="dict")
    ),
    "pet": lambda: _of("pet"),
    "events": lambda: _of("drought_events"),
    "trend": lambda: _of("trend"),
    "forecast": lambda: _of("forecast", *_OF_THE_INDEX),
    "backtest": lambda: _of("backtest", "index", "scale"),
    "verify": lambda: _of("verify"),
    "trigger": lambda: _of("trigger"),
    "rain_needed": lambda: _of("rain_needed", *_OF_THE_INDEX),
    "write": lambda: _own(folder="str", format="str"),
    "map": lambda: (
        _CLASSES_OF
        | _own(time="period", title="str", names="bool", coastlines="bool", borders="bool")
    ),
    "gis": lambda: _CLASSES_OF | _own(period="period", population="path", format="str"),
    "report": lambda: _of("report", *_OF_THE_STUDY) | _own(table="str[]"),
}


def _fits(value: Any, kinds: Iterable[Kind]) -> bool:
    for kind in kinds:
        if kind.name == "any" or type(value) in _TYPES.get(kind.name, ()):
            return True
        if kind.name in ("list", "dict") and type(value).__name__ == kind.name:
            items = value.values() if kind.name == "dict" else value
            if all(_fits(item, kind.items) for item in items):
                return True
    return False


def _described(kind: Kind) -> str | None:
    if kind.name == "list":
        return f"a list of {_PLURALS.get(kind.items[0].name if kind.items else '', 'values')}"
    return _WORDS.get(kind.name)


def _plain(value: Any) -> Any:
    """TOML's bare dates are the text that the functions take."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.isoformat() if isinstance(value, datetime.date) else value


@dataclass
class _Checker:
    """Collects every problem, so that one run names them all."""

    folder: Path
    problems: list[str] = field(default_factory=list)
    files: dict[str, list[str]] = field(default_factory=dict)

    def table(self, where: str, given: Any, keys: dict[str, Option]) -> Keys:
        if not isinstance(given, dict):
            self.problems.append(f"{where} must be a section. Start it with the line [{where}].")
            return {}
        checked: Keys = {}
        prefix = f"{where}." if where else ""
        for key, value in given.items():
            if key not in keys:
                hint = _MISPLACED.get(key, "") or suggestion(key, keys)
                self.problems.append(f"{prefix}{key} is not known. {hint}")
                continue
            value, option = _plain(value), keys[key]
            if value == "none" and option.takes("none"):
                checked[key] = None
            elif not _fits(value, option.kinds):
                expected = " or ".join(dict.fromkeys(filter(None, map(_described, option.kinds))))
                self.problems.append(f"{prefix}{key} must be {expected}, not {value!r:.80}.")
            elif option.takes("path"):
                checked[key] = self.paths(prefix + key, value)
            elif isinstance(value, str) and not option.takes("str", "period", "any"):
                checked[key] = DataFile(option, self.paths(prefix + key, value))
            else:
                checked[key] = value
        return checked

    def paths(self, where: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self.paths(where, item) for item in value]
        if isinstance(value, dict):
            return {name: self.paths(where, item) for name, item in value.items()}
        section, key = where.partition(".")[0], where.rpartition(".")[2]
        if not isinstance(value, str) or "://" in value:
            return value
        if key in ("language", "predictors") and not os.path.splitext(value)[1]:  # a name
            return value
        path = os.path.join(self.folder, os.path.expanduser(value))
        if not (value and os.path.exists(path)):  # the folder's own name is never a pattern
            path = os.path.join(glob.escape(str(self.folder)), os.path.expanduser(value))
            if not (
                value and key in ("files", "ensemble") and any(glob.iglob(path, recursive=True))
            ):
                self.problems.append(f"{where}: there is no {value!r} in {self.folder.absolute()}.")
        self.files.setdefault(section, []).append(path)
        return path

    def source(self, where: str, given: Any, are_gauges: bool = False) -> Keys:
        """Files and how to read them. `reader` is added: the name of the function that does."""
        files = given.get("files", []) if isinstance(given, dict) else []
        files = files if isinstance(files, list) else [files]
        are_gauges |= any(isinstance(file, str) and is_table(file) for file in files)
        reader = "read_gauges" if are_gauges else "open_product"
        checked = self.table(where, given, _own(files="path[]") | _of(reader))
        if not files:
            self.problems.append(f'{where} names no files. Add, for example, files = "data/*.nc".')
        return checked | {"reader": reader}

    def section(self, name: str, given: Any) -> Keys:
        if name == "read":
            return self.source(name, given)
        if name == "index":
            tables = self.table(name, given, _own(**dict.fromkeys(INDEX_NAMES, "any")))
            return {i: self.table(f"index.{i}", tables[i], _of(i)) for i in tables}
        checked = self.table(name, given, _SECTIONS[name]())
        if name == "merge":
            products = checked.get("products", {}).items()
            checked["products"] = {n: self.source(f"merge.products.{n}", p) for n, p in products}
            if not products:
                self.problems.append("merge has no products. Add a [merge.products.NAME] for each.")
            if "gauges" in checked:
                checked["gauges"] = self.source("merge.gauges", checked["gauges"], are_gauges=True)
        return checked


def _lacking(document: Keys) -> Iterable[str]:
    if not document.keys() & {"read", "sample", "merge"}:
        yield 'The study has no input. Add [read] with files = "data/*.nc".'
    if {"read", "sample"} <= document.keys():
        yield "The study has both [read] and [sample]. Remove [sample] to use your own files."
    if not document.get("index"):
        yield "The study has no index. Add, for example, [index.spi]."


def parse_study(content: bytes, path: Path) -> Study:
    """The study in `content`, whose paths start from the folder of `path`."""
    if len(content) > MAX_BYTES or any(n.count(b".") > MAX_DOTS for n in content.splitlines()):
        raise InputError(
            f"{path} is over the limit for a study: {MAX_BYTES:,} bytes, and {MAX_DOTS} dots in a "
            'line. Name many files by a pattern, such as "data/*.nc".'
        )
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not TOML in UTF-8: {error}. Put text in quotes, lists in brackets, and "
            "write paths with forward slashes."
        ) from None
    version = document.pop("version", None)
    if type(version) is not int or version != FORMAT_VERSION:
        found = "no version" if version is None else f"version {version!r:.20}"
        raise InputError(
            f"{path} has {found}; this gridrought reads version {FORMAT_VERSION}. Start the file "
            f"with the line version = {FORMAT_VERSION}, or upgrade gridrought."
        )
    checker = _Checker(path.parent)
    names = dict.fromkeys(["read", "index", *_SECTIONS], "any")
    known = checker.table("", document, _own(**names, freq="str"))
    sections = {
        name: checker.section(name, given) for name, given in known.items() if name != "freq"
    }
    if problems := [*checker.problems, *_lacking(document)]:
        numbered = (f"({n}) {text}" for n, text in enumerate(problems[:_MOST_PROBLEMS], 1))
        several = f"{len(problems)} problems. {' '.join(numbered)}"
        raise OptionError(f"{path}: {several if problems[1:] else problems[0]}")
    return Study(path, known.get("freq", "month"), sections, checker.files)


def load_study(path: Path) -> Study:
    if not path.is_file():
        raise InputError(f"There is no study file {path}. `gridrought demo` writes one to copy.")
    with path.open("rb") as file:
        return parse_study(file.read(MAX_BYTES + 1), path)
