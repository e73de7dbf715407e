"""The tables in a file: text, gzip, a zip archive or a workbook."""

import csv
import functools
import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import IO

from gridrought.errors import InputError, OptionError, advice, choose, import_extra, listed
from gridrought.io.tables import TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from gridrought.io.tables.cells import Table
from gridrought.io.tables.formats import find_format
from gridrought.io.tables.options import TableOptions, tell
from gridrought.io.tables.splitting import from_text

MAX_BYTES = 4 * 2**30
MAX_SHEET_CELLS = 100_000_000
_BLOCK = 2**24

# The tables of a file by name, each split into cells only when it is called for.
LazyTables = dict[str, Callable[[], list[Table]]]


def tables_of(path: Path, options: TableOptions) -> LazyTables:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    _check_size(path.name, path.stat().st_size)
    suffix = path.suffix.lower()
    try:
        if suffix in WORKBOOK_SUFFIXES:
            texts = _sheets(path, options.sheet)
        elif suffix == ".zip":
            texts = _members(path, options)
        else:
            with gzip.open(path) if suffix == ".gz" else path.open("rb") as stream:
                texts = {path.name: _text(stream, path.name, options.encoding)}
    except (zipfile.BadZipFile, gzip.BadGzipFile, EOFError, zlib.error, RuntimeError) as error:
        raise InputError(f"{path.name} cannot be unpacked: {error}") from error
    split = functools.partial(from_text, options=options, is_sheet=suffix in WORKBOOK_SUFFIXES)
    return {name: functools.partial(split, text, name) for name, text in texts.items()}


def sheet_of(table_name: str) -> str:
    """`Rain` of `book.xlsx[Rain]`, and nothing for a file of text."""
    return table_name.partition("[")[2][:-1]


def one_table(path: str | os.PathLike[str], options: TableOptions) -> Table:
    tables = tables_of(Path(path).expanduser(), options)
    if len(tables) > 1:
        sheet = sheet_of(next(iter(tables)))
        fix = f"Name one, as {advice(sheet=sheet)}." if sheet else "Unpack it."
        raise InputError(f"{path} holds several tables: {listed(tables)}. {fix}")
    table, *others = next(iter(tables.values()))()
    if others:
        raise InputError(f"{path} holds a second table, at line {others[0].lines[0]}. Split it.")
    return table


def _check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} holds over {MAX_BYTES >> 30} GiB, the limit for a table. Split it, or save it "
            "as NetCDF."
        )


def _text(stream: IO[bytes] | gzip.GzipFile, name: str, encoding: str) -> str:
    content = b"".join(islice(iter(lambda: stream.read(_BLOCK), b""), MAX_BYTES // _BLOCK + 1))
    _check_size(name, len(content))
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding.removesuffix('-sig')} text. Name its encoding, such as "
            f"{advice(encoding='cp1252')} or {advice(encoding='utf-16')}."
        ) from error
    except LookupError as error:
        raise OptionError(f"The encoding {encoding!r} is not known. Try cp1252.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _members(path: Path, options: TableOptions) -> dict[str, str]:
    """Beside a provider's files in a declared format, the rest of its archive is metadata."""
    with zipfile.ZipFile(path) as archive:
        _check_size(path.name, sum(member.file_size for member in archive.infolist()))
        every = [n for n in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX)|/$", n)]
        names = [name for name in every if name.lower().endswith(TEXT_SUFFIXES)]
        starts = {n: archive.open(n).read(2**15).decode("ascii", "replace") for n in names}
        names = [n for n in names if find_format(n, starts[n], None).name] or names
        if not names:
            raise InputError(f"{path.name} holds no text table, only {listed(every)}. Unpack it.")
        others = [name for name in every if name not in names]
        tell(len(others), "Files of an archive were left out: {n} ({example}).", listed(others, 4))
        return {name: _text(archive.open(name), name, options.encoding) for name in names}


def _sheets(path: Path, sheet: str | None) -> dict[str, str]:
    """Sheets as CSV text, so that workbooks and text files take one route from here."""
    calamine = import_extra("python_calamine", "excel")
    try:
        if zipfile.is_zipfile(path):
            _check_workbook(path)
        with calamine.CalamineWorkbook.from_path(str(path)) as book:
            names = book.sheet_names
            names = names if sheet in (None, "*") else [choose("sheet", sheet, names)]
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
            rows = {name: cells.to_python(skip_empty_area=False) for name, cells in sheets.items()}
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is not a readable workbook: {error}") from error
    rows = {name: cells for name, cells in rows.items() if cells}
    if not rows:
        raise InputError(f"{path.name} is empty.")
    texts = {}
    for name, cells in rows.items():
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_sheet_cell, row) for row in cells)
        is_one = len(rows) == 1 and sheet != "*"
        texts[path.name if is_one else f"{path.name}[{name}]"] = text.getvalue()
    return texts


def _sheet_cell(cell: object) -> object:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    return " ".join(cell.split()) if isinstance(cell, str) else cell


def _check_workbook(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        _check_size(path.name, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if "worksheets/" in name:
                with archive.open(name) as member:
                    last = re.search(rb'<dimension ref="[^"]*?([A-Z]+)(\d+)"', member.read(4096))
                if last:
                    width = sum((c - 64) * 26**i for i, c in enumerate(reversed(last[1])))
                    if width * int(last[2]) > MAX_SHEET_CELLS:
                        raise InputError(
                            f"{path.name} reaches to cell {(last[1] + last[2]).decode()}, over the "
                            f"limit of {MAX_SHEET_CELLS:,} cells. Delete the stray cells."
                        )
