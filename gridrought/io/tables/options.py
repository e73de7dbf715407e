"""What the user says of a table, and how the user is told of what was left out."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gridrought.cube.tally import gather, uncounted
from gridrought.errors import InputError, OptionError, choose
from gridrought.io.tables.formats import FormatLike
from gridrought.io.tables.names import ROLES
from gridrought.records.options import check_count, plain


@dataclass
class TableOptions:
    """The options of `read_gauges` that bear on each table. `units["*"]` is for any variable.

    `variables` says up to three things. `named` has the column, or "*", of each variable that was
    given one. `wanted` lists the only variables to read, and is empty for all. `sole_variable` is
    the one that was asked for, if it was just one, and so is what a table without names holds.
    """

    variables: str | Sequence[str | Mapping[str, str]] | Mapping[str, str | None] | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)
    skip_columns: Sequence[str] = ()
    format: FormatLike | None = None
    sheet: str | None = None
    day_first: bool | None = None
    year_start: int | None = None
    year_end: int | None = None
    decimal: str | None = None
    missing: Sequence[str | float] = ()
    trace_codes: Sequence[str | float] = ()
    bad_flags: Sequence[str | int] = ()
    keep_codes: bool = False
    keep_faulty: bool = False
    encoding: str = "utf-8-sig"
    is_one_of_several: bool = False

    def __post_init__(self) -> None:
        for name in ("skip_columns", "missing", "trace_codes", "bad_flags"):
            given = plain(getattr(self, name))
            setattr(self, name, [given] if isinstance(given, str | int | float) else given or ())
        for role in self.columns:
            choose("columns", role, ROLES)
        choose("decimal", self.decimal or ".", ".,")
        for name in ("year_start", "year_end"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1, 12)
        if self.year_start and self.year_end:
            raise OptionError("Give the month that starts the year or that ends it, not both.")
        is_list = not isinstance(self.variables, str | Mapping)
        pairs: dict[str, str | None] = {}
        for item in (self.variables or ()) if is_list else [self.variables]:
            pairs |= item if isinstance(item, Mapping) else {str(item): None}
        self.named = {name: str(column) for name, column in pairs.items() if column is not None}
        # To name a column is not to give up the others.
        self.wanted = list(pairs) if is_list or len(self.named) < len(pairs) else []
        is_statement = len(pairs) == 1 and not isinstance(self.variables, Mapping)
        self.sole_variable = next(iter(pairs)) if is_statement else None


@dataclass(frozen=True)
class _Note:
    text: str
    example: str = field(compare=False)

    def __call__(self, sums: np.ndarray, is_whole: bool) -> str:
        return self.text.replace("{n}", f"{int(sums[0]):,}").replace("{example}", self.example)


def tell(number: float | np.integer, text: str, example: str = "") -> None:
    """As `tally.count`, with the first `example` for "{example}", however many files add to it."""
    if number:
        gather(_Note(text, example), number)


@contextlib.contextmanager
def told_in_errors() -> Iterator[None]:
    """An error comes with what was left out on the way to it, which may be its cause."""
    try:
        with uncounted() as sums:
            yield
    except InputError as error:
        notes = filter(None, (finding(numbers, True) for finding, numbers in sums.items()))
        raise type(error)(" ".join([*notes, str(error)])) from None
    for finding, numbers in sums.items():
        gather(finding, *numbers)
