"""Tables that are not gauge records: samples for a model, members of regions, L-moments."""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gridrought.errors import InputError
from gridrought.io.tables.cells import Table, as_text
from gridrought.io.tables.dates import NAT, parse_dates
from gridrought.io.tables.files import one_table
from gridrought.io.tables.names import role_of
from gridrought.io.tables.options import TableOptions
from gridrought.io.tables.places import place_codes
from gridrought.records.inputs import public
from gridrought.records.missing import CODES, blank_codes

_BLANK_WORDS = ("NA", "NaN", "nan", "N/A", "#N/A", "null")  # "None" and "M" may be classes


@public()
def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    missing: Sequence[str | float] = (),
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Read a CSV, text or Excel table into columns of numbers, dates and text.

    The options are those of `read_gauges`. Codes for missing values become NaN, and station codes
    stay text.
    """
    options = TableOptions(
        sheet=sheet, day_first=day_first, decimal=decimal, missing=missing, encoding=encoding
    )
    table = one_table(path, options)
    return pd.DataFrame({name: _typed(table, name) for name in table.columns})


def _typed(table: Table, name: str) -> np.ndarray:
    kind, role = table.kind(name), role_of(name)
    if kind in ("number", "missing") and role not in ("station", "station_name"):
        codes = place_codes(role) if role in ("lon", "x", "y") else CODES
        values = blank_codes(table.numbers([name])[:, 0], codes, name)
        is_whole = not any("." in text or "," in text for text in table.sample(name))
        return values.astype(np.int64) if is_whole and (values % 1 == 0).all() else values
    rows, texts = table.texts(name)
    if kind != "date":
        kept = [None if text in _BLANK_WORDS and not role else as_text(text) for text in texts]
        return np.array([*kept, None], object)[rows]
    where = f"{table.name}, column {name!r}"
    dates = parse_dates(texts, day_first=table.options.day_first, where=where)
    if np.isnat(dates).any():
        wrong = int(np.isnat(dates).argmax())
        place = table.describe_cell(name, int(np.argmax(rows == wrong)))
        raise InputError(f"{place}: {texts[wrong][:60]!r} is not a date. Write it as 1990-12-31.")
    return np.r_[dates, NAT][rows]
