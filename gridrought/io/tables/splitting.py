"""From text or a DataFrame to a table of cells, without the rows that are not data."""

import csv
import functools
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gridrought.errors import InputError, advice, listed
from gridrought.io.tables.cells import Cells, Table, as_text, encoded
from gridrought.io.tables.formats import find_format
from gridrought.io.tables.header import (
    SPACES,
    find_separator,
    joined_names,
    kind_of,
    read_header,
    split,
)
from gridrought.io.tables.names import SUMMARY, TIME_ROLES, is_remark, role_of
from gridrought.io.tables.options import TableOptions, tell
from gridrought.io.tables.quantities import quantity_of, title_units, variables_in
from gridrought.io.tables.spread import YEARS

MAX_COLUMNS = 200_000
_HEAD_LINES, _HEAD_CHARACTERS = 250, 2**15
_TEXT = pa.large_string()


def from_frame(frame: pd.DataFrame, options: TableOptions) -> Table:
    """A table that is already in memory. An index of dates or names becomes a column."""
    is_numbered = pd.api.types.is_integer_dtype(frame.index)
    are_years = is_numbered and len(frame) > 0 and frame.index.isin(range(*YEARS)).all()
    has_dates = any(role_of(str(name)) in TIME_ROLES for name in frame.columns[:40])
    has_labels = any(frame.index.names) or not is_numbered or (are_years and not has_dates)
    labels = [as_text(name) for name in frame.columns]
    if frame.columns.nlevels == 2:
        upper, lower = (map(as_text, frame.columns.get_level_values(level)) for level in (0, 1))
        labels = joined_names([*upper], [*lower])
    frame = frame.set_axis(labels, axis=1).reset_index(drop=not has_labels, allow_duplicates=True)
    names = _checked([as_text(name) for name in frame.columns], "The table")
    cells, grid = _frame_cells(frame)
    start = "\n".join([",".join(names), *(",".join(cells[row[:60]]) for row in grid[:3])])
    declared = find_format("", start, options.format)
    if len(declared.names) == len(names):
        names = declared.names
    lines = np.arange(len(frame)) + 2
    return _without_remarks(Table("The table", names, cells, grid, lines, options, declared, "."))


def _frame_cells(frame: pd.DataFrame) -> tuple[Cells, np.ndarray]:
    """As `_cells`, in rows. Floats are taken all at once, and only whole ones are spelled out."""
    is_float = (frame.dtypes == np.float64).to_numpy()
    floats = frame.loc[:, is_float].to_numpy(float).ravel()
    if len(pd.unique(floats[:20_000])) > 15_000:  # unrounded, so that hardly any repeats
        which = np.arange(len(floats))
    else:
        which, floats = pd.factorize(floats)
    is_whole, is_fraction = np.floor(floats) == floats, np.floor(floats) < floats
    texts, rows = [pa.array(floats[is_whole]).cast(_TEXT)], []
    for _, column in frame.loc[:, ~is_float].items():
        own, distinct = pd.factorize(column)
        rows.append(np.where(own < 0, -1, own + sum(map(len, texts))))
        is_numeric = column.dtype.kind in "iuf"
        texts.append(pa.array(distinct if is_numeric else distinct.astype(str)).cast(_TEXT))
    distinct, same = encoded(pa.concat_arrays(texts))
    cell_of = np.r_[(len(distinct) - 1 + np.cumsum(is_fraction)) * is_fraction, 0].astype(np.int32)
    cell_of[:-1][is_whole] = same[: len(texts[0])]
    grid = np.empty(frame.shape, np.int32)
    grid[:, is_float] = cell_of[which].reshape(len(frame), is_float.sum())
    for column, own in zip(np.flatnonzero(~is_float), rows, strict=True):
        grid[:, column] = np.r_[same, 0][own]
    return Cells(distinct, floats[is_fraction]), grid


def from_text(
    text: str, name: str, options: TableOptions, *, is_sheet: bool = False, skipped: int = 0
) -> list[Table]:
    """One table, or several that stand one under another. `skipped` lines came before `text`."""
    if "\0" in text:
        raise InputError(f"{name} is not text. If it is UTF-16, pass {advice(encoding='utf-16')}.")
    declared = find_format(name, text, options.format)
    is_cut, text = _may_be_cut(text), declared.as_delimited(text)
    limit = csv.field_size_limit(2**31 - 1)  # Earth Engine writes whole polygons into a cell
    try:
        lines = _first_lines(text)
        separator = "," if is_sheet else "\t" if declared.widths else find_separator(lines)
        header = read_header(lines, separator, name)
        names = _checked([as_text(cell) for cell in declared.names or header.names], name)
        if len(header.names) < len(declared.header):
            raise InputError(f"{name} lacks some columns of {declared.name}: {listed(names)}.")
        body = text[sum(map(len, lines[: header.first_line])) + header.first_line :]
        body = _aligned(body, len(names)) if separator == SPACES else body
        cells, codes, widths = _cells(body, separator.replace(SPACES, "\t"), name)
    except csv.Error as error:
        raise InputError(f"{name} is not a regular table: {error}") from error
    finally:
        csv.field_size_limit(limit)
    title = "\n".join(",".join(row).strip(",") for row in header.above)
    if separator == SPACES or declared.names:
        title = "\n".join(line.strip() for line in lines[: header.first_line] if line.strip())
    grid = _in_rows(codes, widths, len(names), name)
    numbers = np.arange(len(grid)) + header.first_line + 1 + skipped
    decimal = "." if separator == "," else None
    table = Table(
        name, names, cells, grid, numbers, options, declared, decimal, header.above, title
    )
    if len(blocks := _stacked(table, text, skipped)) > 1:
        split_up = functools.partial(from_text, options=options, is_sheet=is_sheet)
        return [table for own, part, n in blocks for table in split_up(part, own, skipped=n)]
    unread = f"{name}: {' '.join(header.unread[0])[:50]!r}" if header.unread else ""
    tell(len(header.unread), "Rows below the header were left out: {n} ({example}).", unread)
    if is_cut:
        _check_last_value(table, widths[-1] - 1)
    return [_without_remarks(_within_header(table), widths)]


def _may_be_cut(text: str) -> bool:
    """It has no last line break, nor a last cell that is padded to the width of the one above."""
    *_, above, last = ["", *text[-5000:].split("\n")]
    return bool(last) and not (len(last) == len(above) and re.search(r"  \S+$", last))


def _repeated_headers(table: Table) -> Iterator[int]:
    cells, names = table.cells, table.columns
    for row in np.flatnonzero(table.grid[:, 0] == cells.texts.index(names[0]).as_py()):
        again = list(map(as_text, cells[table.grid[row, : len(names)]]))
        if any(role_of(cell) in TIME_ROLES for cell in again[:40]):
            if not all(name.startswith(cell) for name, cell in zip(names, again, strict=True)):
                raise InputError(
                    f"{table.name}, line {table.lines[row]}: a second table starts here, with "
                    "other columns. Give each a file of its own."
                )
            yield int(row)


def _stacked(table: Table, text: str, skipped: int) -> list[tuple[str, str, int]]:
    """The name, text and first line of each block with a title of its own above the header."""
    kinds = list(map(kind_of, table.cells[table.grid[0, :10]]))
    titles = {0: [" ".join(row).strip() for row in table.above]}
    for row in _repeated_headers(table):
        start = row
        title: list[str] = []
        while start > 1:
            cells = table.cells[table.grid[start - 1, :10]]
            own = list(map(kind_of, cells))
            fits = all(a == b or "missing" in (a, b) for a, b in zip(own, kinds, strict=True))
            if (fits and {"number", "date"} & set(own)) or SUMMARY.fullmatch(cells[0]):
                break
            start, title = start - 1, [*filter(None, [" ".join(cells).strip()]), *title]
        if any(not re.match(r"#|page\b", line, re.I) for line in title):
            titles[int(table.lines[start]) - skipped - 1] = title
    if len(titles) == 1:
        return []
    lines, blocks = text.split("\n"), []
    shared = set.intersection(*map(set, titles.values()))
    for (start, title), stop in zip(titles.items(), [*list(titles)[1:], None], strict=True):
        own = [line for line in title if line not in shared and not variables_in(line)]
        own = [line for line in own if not title_units(line, "pr")]
        name = f"{table.name}[{own[0]}]" if own else table.name
        blocks.append((name, "\n".join([*lines[start:stop], ""]), start + skipped))
    return blocks


def _first_lines(text: str) -> list[str]:
    lines: list[str] = []
    start = 0
    while start < len(text) and len(lines) < _HEAD_LINES:
        if (end := text.find("\n", start)) < 0:
            end = len(text)
        lines.append(text[start:end])
        start = end + 1
        if start > _HEAD_CHARACTERS and sum(len(line) > len(lines[-1]) / 2 for line in lines) > 11:
            break
    return lines


def _checked(names: list[str], table: str) -> list[str]:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{table} has {len(names):,} columns, over the limit of {MAX_COLUMNS:,}.")
    times = Counter(names)
    for name, number in times.items():
        if number > 1 and not is_remark(name) and (role_of(name) or quantity_of(name)):
            raise InputError(f"{table} has {number} columns named {name!r}. Rename or remove one.")
    names = ["" if name.startswith("Unnamed: ") else name for name in names]
    names = [f"{n} (column {i})" if n and times[n] > 1 else n for i, n in enumerate(names, 1)]
    return [name or f"column_{i}" for i, name in enumerate(names, 1)]


def _aligned(body: str, width: int) -> str:
    """Tabs for spaces. The cells of a short row take the columns that they end under, if all do."""
    rows, full = [], ""
    for line in body.split("\n"):
        row = split(line, SPACES) if '"' in line else line.split()
        if len(row) == width:
            full = line
        elif len(row) < width:
            ends = {cell.end(): i for i, cell in enumerate(re.finditer(r"\S+", full))}
            placed = {ends.get(cell.end()): cell[0] for cell in re.finditer(r"\S+", line)}
            is_placed = len(row) > 1 and None not in placed  # else a blank would shift the rest
            row = [placed.get(i, "") for i in range(width)] if is_placed else [" ".join(row)]
        rows.append("\t".join(row))
    return "\n".join(rows)


def _cut_at(separator: str, body: str) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """As `_cells`, without regard to quotes. The texts are untrimmed, and a few may repeat."""
    from gridrought.kernels.text import split_fields

    text = np.frombuffer(body.encode(), np.uint8)
    rows, marks = (np.count_nonzero(text == ord(mark)) for mark in ("\n", separator))
    spelled, offsets = np.empty_like(text), np.empty(rows + marks + 2, np.int64)
    which, widths = np.empty(rows + marks, np.int32), np.empty(rows, np.int64)
    copies = split_fields(text, ord(separator), spelled, offsets, which, widths)
    texts = pa.LargeStringArray.from_buffers(copies, pa.py_buffer(offsets), pa.py_buffer(spelled))
    return texts, which, widths


def _cells(body: str, separator: str, name: str) -> tuple[Cells, np.ndarray, np.ndarray]:
    """The distinct cells, which of them each cell is in turn, and how many each row has."""
    body = body if body.endswith("\n") else body + "\n"
    raw, which, widths = _cut_at(separator, body)
    raw = pc.utf8_trim(raw, " ")
    if '"' not in body or pc.all(pc.match_substring_regex(raw, '^("[^"]*"|[^"]*)$')).as_py():
        texts, same = encoded(pc.utf8_trim(raw, '"'))
        return Cells(texts), same[which], widths
    # Quotes hide a separator, a line break or a quote, which takes the slower, complete parser.
    rows = csv.reader(io.StringIO(body + "end"), delimiter=separator, skipinitialspace=True)
    batches = iter(lambda: list(islice(rows, 2**14)), [])
    lists = pa.concat_arrays([pa.array(batch, pa.large_list(_TEXT)) for batch in batches])
    if (last := lists[-1].as_py()) != ["end"]:
        opened = last[-1].partition("\n")[0]
        raise InputError(f"{name} has a quote that is never closed, before {opened[:40]!r}.")
    texts, which = encoded(lists[:-1].flatten())
    return Cells(texts), which.copy(), lists[:-1].value_lengths().to_numpy()


def _in_rows(codes: np.ndarray, widths: np.ndarray, width: int, name: str) -> np.ndarray:
    """Rows of at least `width`, filled up with blanks."""
    if (widths == widths[0]).all() and widths[0] >= width:
        return codes.reshape(len(widths), -1)
    if len(widths) * (longest := max(widths.max(), width)) > 50 * len(codes) + 10**7:
        raise InputError(f"{name} is not a regular table: few of its rows have {longest:,} cells.")
    grid = np.zeros((len(widths), longest), codes.dtype)
    grid[np.arange(longest) < widths[:, None]] = codes
    return grid


def _check_last_value(table: Table, column: int) -> None:
    """A file that stops without a line break may have been cut off within a number."""
    cells = table.grid[-200:, column]
    if len(cells) < 2 or not table.cells.is_number[cells[-1]]:
        return
    texts = table.cells[cells[table.cells.is_number[cells]]]
    *before, last = (len(re.sub(r"^[^.,]*", "", text)) for text in texts)
    if last < min(before, default=0):
        table.grid[-1, column] = 0
        tell(1, "{example} seems cut off, and was left out.", f"{table.name}: {texts[-1]!r}")
    elif last < max(before, default=0) or not last:
        doubt = "{example} ends the file without a line break. Check that it was not cut off."
        tell(1, doubt, f"{table.name}: {texts[-1]!r}")


def _within_header(table: Table) -> Table:
    """Words beyond the last column are notes. A number there shows that cells have shifted."""
    width = len(table.columns)
    beyond = table.grid[:, width:]
    shifted = table.cells.is_number[beyond].any(axis=1)
    shifted[shifted] = table.cells.is_number[table.grid[shifted, :width]].any(axis=1)
    if shifted.any():
        raise InputError(
            f"{table.name}, line {table.lines[shifted.argmax()]}: more cells than the header's "
            f"{width}. If commas are both separator and decimal mark, save it with semicolons."
        )
    if (noted := beyond.any(axis=1)).any():
        text = "Words beyond the last column were left out: {n} ({example})."
        tell(noted.sum(), text, table.describe_row(noted.argmax()))
    return replace(table, grid=table.grid[:, :width])


def _without_remarks(table: Table, widths: np.ndarray | None = None) -> Table:
    """Without empty rows and unnamed columns, repeated headers, comments and closing totals."""
    grid, cells, names = table.grid, table.cells, table.columns
    if not grid.size:
        return table
    is_data = np.ones(len(grid), bool)
    first = grid[:, 0]
    is_data[first == 0] = grid[first == 0].any(axis=1)
    is_data[list(_repeated_headers(table))] = False
    is_note = np.zeros(len(grid), bool)
    if len(names) > 1:
        alone = np.flatnonzero(grid[:, 1] == 0)
        alone = alone[~grid[alone, 1:].any(axis=1)]
        words = [cell for cell in pd.unique(first[alone]) if kind_of(cells[[cell]][0]) == "text"]
        is_note[alone] = np.isin(first[alone], words)
        is_note |= cells.match("#(.* .*)?")[first]
    is_time = [role_of(name) in TIME_ROLES for name in names[:40]]
    has_numbers = any(kind_of(cell) in ("number", "date") for cell in cells[grid[0, :40]])
    # In a table of words alone, closing notes cannot be told from its rows.
    last_rows = np.flatnonzero(is_data & ~is_note & has_numbers)[1:][-20:]
    for row in reversed(last_rows):
        texts = [text for text in cells[grid[row, :40]] if text] or [""]
        is_undated = is_time[0] or not grid[row, :40][is_time].all()
        is_total = SUMMARY.fullmatch(texts[0]) and (is_undated or cells.is_number[grid[0, 0]])
        if not is_total and {"number", "date", "missing"} & set(map(kind_of, texts)):
            break
        is_note[row] = True
    used = [i for i, name in enumerate(names) if not name.startswith("column_") or grid[:, i].any()]
    if widths is not None and used:
        short = is_data & ~is_note & (widths <= used[-1])
        example = f"{table.name}, line {table.lines[short.argmax()]}"
        tell(short.sum(), "Short rows were taken to end in blanks: {n} ({example}).", example)
    if len(used) < len(names):
        table = replace(
            table, columns=[names[i] for i in used], grid=grid[:, used], columns_in_file=names
        )
    return table.only(is_data).leave_out(is_note[is_data], "of notes or totals")
