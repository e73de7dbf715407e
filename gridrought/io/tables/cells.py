"""A table's cells, and their reading as text or numbers."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gridrought.errors import InputError, advice, listed, suggestion
from gridrought.io.tables.formats import Format
from gridrought.io.tables.header import Row, kind_of
from gridrought.io.tables.names import plain
from gridrought.io.tables.numbers import AMBIGUOUS, MARKS, MISSING_WORDS, TRACE_WORDS, to_number
from gridrought.io.tables.options import TableOptions, tell

Rows = np.ndarray | slice
ALL = slice(None)
_PLAIN = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"
_GROUPED = r"[+\x{2212}-]?\d+([.,'\x{2019}\pZ]\d{3})*([.,]\d*)?[*#]?"
# A number that is neither negative nor one digit over and over may be a count of the gaps.
_IN_ANY_TITLE = {
    "missing": r"(?i)\bmissing\b[a-z ]{0,24}[:=,]? *(-\d[\d.]*|(\d)\2{2,}(?:\.\d+)?)\b"
}
_GUARDED_FORMULA = re.compile(r"^'(?='*[=+\-@\t\r])")


class Cells:
    """The distinct cells of a table, trimmed, of which the first is the blank one.

    Records repeat few values, so each is read once, however many rows have it. After the `texts`
    come the `fractions` of a DataFrame, which never were text.
    """

    def __init__(self, texts: pa.Array, fractions: Sequence[float] | np.ndarray = ()) -> None:
        self.texts, self.values = texts, np.r_[np.full(len(texts), np.nan), fractions]
        is_plain = self.match(_PLAIN)
        numbers = pc.replace_substring(texts.filter(is_plain[: len(texts)]), ",", ".")
        # With either mark as the decimal one
        self.values[is_plain] = pc.utf8_ltrim(numbers, "+").cast(pa.float64())
        is_spelled = np.isnan(self.values)
        self.is_number = ~is_spelled | self.match(_GROUPED, is_spelled)
        self.is_ambiguous = self.match(AMBIGUOUS, is_plain)
        self.is_word = is_spelled | self.is_ambiguous
        self.is_word[0] = False

    def match(self, pattern: str, among: np.ndarray | None = None) -> np.ndarray:
        """Which cells are such texts. It is quicker to look only `among` some."""
        found = np.zeros(len(self.values), bool)
        at = np.arange(len(self.texts)) if among is None else np.flatnonzero(among)
        found[at] = pc.match_substring_regex(self.texts.take(at), f"^(?:{pattern})$")
        return found

    def __getitem__(self, which: np.ndarray | list[int]) -> list[str]:
        is_text = np.less(which, len(self.texts))
        texts = self.texts.take(np.where(is_text, which, 0).astype(int)).to_pylist()
        for i in np.flatnonzero(~is_text):
            texts[i] = str(self.values[which[i]])
        return texts

    def decimal_mark(self, which: Rows) -> str | None:
        """The mark that these cells show to be the decimal one, if they agree."""
        is_clear = (self.is_number & ~self.is_ambiguous)[which]
        marks = [m for m in ".," if (self.match(rf".*[{m}]\d+")[which] & is_clear).any()]
        return marks[0] if len(marks) == 1 else None


def encoded(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The blank and the other distinct `texts` once they are trimmed, and which each text is."""
    trimmed = pa.concat_arrays([pa.array([""], texts.type), pc.utf8_trim_whitespace(texts)])
    distinct = trimmed.dictionary_encode()
    return distinct.dictionary, distinct.indices.to_numpy()[1:]


@dataclass(frozen=True)
class Table:
    """`grid` says which of `cells` stands in each row and column. `above` are the title's rows."""

    name: str
    columns: list[str]
    cells: Cells
    grid: np.ndarray
    lines: np.ndarray
    options: TableOptions
    format: Format
    decimal: str | None = None
    above: list[Row] = field(default_factory=list)
    title: str = ""
    year: str = ""  # where only its name or title gives it
    columns_in_file: Sequence[str] = ()  # as `above` has them, if empty ones were dropped since

    def __len__(self) -> int:
        return len(self.grid)

    @functools.cached_property
    def position(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.columns)}

    @functools.cached_property
    def _begins_with_number(self) -> list[bool]:
        return self.cells.is_number[self.grid[0]].tolist()

    def has_numbers(self, column: str) -> bool:
        at = self.position[column]
        return self._begins_with_number[at] or bool(self.cells.is_number[self.grid[:, at]].any())

    @property
    def own_name(self) -> str:
        """That of its sheet, or of its file without the ending; and without its `year`."""
        sheet = re.fullmatch(r"(.*\.\w+)(?:\[.*\])?\[(.*)\]", self.name)
        names = [*(sheet.groups()[1:] if sheet else ()), sheet[1] if sheet else self.name]
        names[-1] = PurePath(names[-1].removesuffix(".gz")).stem
        if self.year:
            names = [re.sub(rf"(?i)(year|a[nñ]\w+|jahr)?\W*{self.year}", "", n) for n in names]
        return next(filter(None, (name.strip(" _-") for name in names)), "station")

    @property
    def day_first(self) -> bool | None:
        return self.format.day_first if self.options.day_first is None else self.options.day_first

    @property
    def missing_codes(self) -> list[str | float]:
        """Those that the user, the format or the title declares."""
        return [*self.options.missing, *self.format.missing, self.in_title("missing") or ""]

    def in_title(self, key: str) -> str | None:
        """What the title says, where the format knows how to find it."""
        pattern = self.format.title.get(key, _IN_ANY_TITLE.get(key))
        found = re.search(pattern, self.title, re.M) if pattern else None
        return found and found[1].strip(" ,")

    def only(self, rows: np.ndarray) -> "Table":
        return self if rows.all() else replace(self, grid=self.grid[rows], lines=self.lines[rows])

    def count_left_out(self, rows: np.ndarray, what: str) -> None:
        if rows.any():
            text = f"Rows {what} were left out: {{n}} ({{example}})."
            tell(rows.sum(), text, self.describe_row(rows.argmax()))

    def leave_out(self, rows: np.ndarray, what: str) -> "Table":
        """Without `rows`, which are counted."""
        self.count_left_out(rows, what)
        return self.only(~rows)

    def describe_row(self, row: int | np.integer) -> str:
        cells = " ".join(filter(None, self.cells[self.grid[row, :8]]))
        return f"{self.name}, line {self.lines[row]}: {cells[:60]!r}"

    def describe_cell(self, column: str, row: int) -> str:
        return f"{self.name}, line {self.lines[row]}, column {column!r}"

    def texts(self, column: str) -> tuple[np.ndarray, list[str]]:
        """A column's distinct cells in order of appearance, and which each row has (-1: blank)."""
        rows, which = pd.factorize(np.r_[0, self.grid[:, self.position[column]]])
        return rows[1:] - 1, self.cells[which[1:]]

    def sample(self, column: str) -> list[str]:
        """The first few distinct cells that are not missing."""
        cells = self.grid[:, self.position[column]]
        texts = self.cells[pd.unique(cells[:2000] if cells[:2000].any() else cells)[:50]]
        return [text for text in texts if text.casefold() not in MISSING_WORDS]

    def labels(self, column: str, *, are_merged: bool = False) -> tuple[np.ndarray, list[str]]:
        """As `texts`, with `SFAX` and `Sfax` as one, in the commoner spelling."""
        rows, texts = self.texts(column)
        if are_merged and np.count_nonzero(rows >= 0) == len(texts):
            rows = filled_down(rows)
        texts = list(map(as_text, texts))
        same, keys = pd.factorize(np.array([same_text(text) for text in texts], object))
        if len(keys) == len(texts):
            return rows, texts
        commonest = np.argsort(-np.bincount(rows[rows >= 0]), kind="stable")
        chosen = commonest[np.unique(same[commonest], return_index=True)[1]]
        return np.r_[same, -1][rows], [texts[i] for i in chosen]

    def kind(self, column: str) -> str:
        """What the column's first cells mostly are: "number", "date", "text" or "missing"."""
        count = Counter(map(kind_of, self.sample(column)))
        return count.most_common(1)[0][0] if count else "missing"

    def has_words(self, column: str) -> bool:
        cells = pd.unique(self.block([column]).ravel())
        known = MISSING_WORDS | {str(code).casefold() for code in self.options.missing}
        return any(
            t.casefold() not in known for t in self.cells[cells[~self.cells.is_number[cells]]]
        )

    def plain_numbers(self, column: str) -> np.ndarray:
        """For a look at a column: NaN for whatever is not simply a number."""
        return self.cells.values.take(self.grid[:, self.position[column]])

    def block(self, columns: Sequence[str], rows: Rows = ALL) -> np.ndarray:
        at = [self.position[column] for column in columns]
        is_run = at == list(range(at[0], at[-1] + 1))
        return self.grid[rows, at[0] : at[-1] + 1] if is_run else self.grid[rows][:, at]

    def numbers(
        self,
        columns: Sequence[str],
        rows: Rows = ALL,
        *,
        has_traces: bool = False,
        unused: np.ndarray | bool = False,
    ) -> np.ndarray:
        """Floats, with NaN for what is declared missing. `unused` cells may hold anything."""
        traces = [*self.format.trace_codes, *TRACE_WORDS]
        meaning = dict.fromkeys(MISSING_WORDS, np.nan)
        meaning |= {str(code).casefold(): 0.0 for code in traces if has_traces}
        meaning |= {str(code).casefold(): np.nan for code in self.missing_codes}
        meaning |= {str(code).casefold(): 0.0 for code in self.options.trace_codes if has_traces}
        block = self.block(columns, rows)
        lookup = np.where(self.cells.is_word, np.inf, self.cells.values)
        values = np.ascontiguousarray(lookup[block])
        if np.fmax.reduce(values, axis=None, initial=0) == np.inf:
            is_word = values == np.inf
            needed = np.unique(block[is_word & np.logical_not(unused)])
            lookup[self.cells.is_word] = np.nan
            lookup[needed] = self._spelled(needed, meaning, block, columns, rows)
            values[is_word] = lookup[block[is_word]]
        for text, value in meaning.items():
            if text[-1:].isdigit() and (code := to_number(text)) is not None:
                values[values == code] = value
        return values

    def _spelled(
        self,
        cells: np.ndarray,
        meaning: dict[str, float],
        block: np.ndarray,
        columns: Sequence[str],
        rows: Rows,
    ) -> np.ndarray:
        """The values of cells that are not plain numbers."""
        decimal = self._decimal(block, cells[self.cells.is_ambiguous[cells]]) or "."
        values, unknown = self.cells.values[cells], []
        texts = self.cells.texts.take(cells)
        has_mark = pc.match_substring(texts, decimal).to_numpy(False)
        is_code = pc.is_in(texts, pa.array(list(meaning), texts.type)).to_numpy(False)
        unread = np.flatnonzero(is_code | ~(has_mark & self.cells.is_ambiguous[cells]))
        for i, text in zip(unread, self.cells[cells[unread]], strict=True):
            value = meaning.get(text.casefold(), to_number(text, decimal))
            values[i] = np.nan if value is None else value
            if value is None:
                unknown.append(i)
            elif text[-1] in MARKS and not np.isnan(value):
                marked = "Numbers with a mark were read without it: {n} ({example})."
                tell((block == cells[i]).sum(), marked, f"{self.name}: {text!r}")
        if unknown:
            row, column = np.argwhere(block == cells[unknown[0]])[0]
            line = np.arange(len(self))[rows][row]
            raise self._not_numbers(columns[column], line, self.cells[cells[unknown]])
        return values

    def _decimal(self, block: np.ndarray, ambiguous: np.ndarray) -> str | None:
        if not ambiguous.size or self.options.decimal:
            return self.options.decimal
        own = self.cells.decimal_mark(pd.unique(block.ravel())) or self.cells.decimal_mark(ALL)
        texts = [] if own else self.cells[ambiguous]
        if not all(self.decimal and self.decimal in text for text in texts):
            raise self._ambiguous(texts[0])
        return own or self.decimal

    def number(self, text: str) -> float | None:
        """A number from above the data, which has the decimal mark of the data."""
        if not re.fullmatch(AMBIGUOUS, text):
            return to_number(text)
        if not (decimal := self.options.decimal or self.cells.decimal_mark(ALL) or self.decimal):
            raise self._ambiguous(text)
        return to_number(text, decimal)

    def _ambiguous(self, text: str) -> InputError:
        mark = text[-4]
        return InputError(
            f"{self.name}: {text!r} could have decimals or thousands. Pass "
            f"{advice(decimal=mark)} or {advice(decimal=',' if mark == '.' else '.')}."
        )

    def _not_numbers(self, column: str, row: int, texts: list[str]) -> InputError:
        fix = "Correct it"
        if len(texts) <= 10:
            fix = f"To take it as a gap, pass {advice(missing=[*self.options.missing, *texts])}; "
            fix += f"as a trace of rain, {advice(trace_codes=texts)}"
        shown = listed(repr(text[:40]) for text in texts)
        return InputError(
            f"{self.describe_cell(column, row)}: {shown} is not a number. {fix}. To do without the "
            f"column, pass {advice(skip_columns=[column])}."
        )


def find_column(name: str, among: Sequence[str], table: str | None = None) -> str | None:
    """The column that `name` stands for. If `table` is named, it is an error that none does."""
    for form in (str, str.casefold, plain):
        if matches := [column for column in among if form(column) == form(name)]:
            return matches[0]
    if table:
        raise InputError(f"{table} has no column {name!r}. {suggestion(name, among[:60])}")
    return None


def filled_down(rows: np.ndarray) -> np.ndarray:
    """Merged cells: a label that stands only in the first row of its block is that of all."""
    if rows.min() >= 0 or rows[0] < 0 or (np.diff(rows[rows >= 0]) == 0).any():
        return rows
    labelled = np.flatnonzero(rows >= 0)
    return rows[labelled[np.searchsorted(labelled, np.arange(len(rows)), side="right") - 1]]


def as_text(cell: object) -> str:
    """A cell as trimmed text, without the quote that keeps a spreadsheet from running it."""
    text = " ".join(str(cell).split())
    if text.endswith(".0") and text[:-2].isdigit():
        return text[:-2]
    text = text if text.isascii() else unicodedata.normalize("NFC", text)
    return _GUARDED_FORMULA.sub("", text) if text.startswith("'") else text


def same_text(text: str) -> str:
    """What two spellings of one name have in common."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")
