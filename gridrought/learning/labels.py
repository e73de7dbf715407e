"""Class labels: numbering them, and making them from shares of area."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gridrought.cube.tally import count
from gridrought.errors import InputError, OptionError
from gridrought.indices.classes import SCHEMES
from gridrought.learning.schema import Schema, numbers_of
from gridrought.records.flags import flag_attrs
from gridrought.records.inputs import public
from gridrought.records.missing import codes_of, find_codes

MAX_CLASSES = 50


@dataclass(frozen=True)
class Classes:
    """The `values` that stand for the classes in the data, and the `names` that people read."""

    values: tuple[Hashable, ...]
    names: tuple[Hashable, ...]

    @property
    def codes(self) -> np.ndarray:
        """What a cube holds for each class: its own number, or else its position."""
        is_numeric = all(isinstance(value, Real | np.bool_) for value in self.values)
        return np.array(self.values if is_numeric else range(len(self.values)), np.float32)

    @property
    def attrs(self) -> dict[str, Any]:
        attrs = flag_attrs("Predicted drought class", map(str, self.names))
        attrs["flag_values"] = self.codes
        ours = set(zip(self.codes.tolist(), self.names, strict=True))
        for scheme in SCHEMES.values():  # so that the classes are drawn like gd.classify's
            if ours <= set(zip(scheme.codes.tolist(), scheme.names, strict=True)):
                return attrs | {"class_scheme": scheme.name}
        return attrs

    def position_of(self, value: Hashable, name: Hashable) -> int | None:
        """Of a class in other data: by its name, or by its number if either side has no names."""
        keys = [_flag_key(own) for own in self.names]
        if _flag_key(name) in keys:
            return keys.index(_flag_key(name))
        if isinstance(name, str) and isinstance(self.names[0], str):
            return None
        codes = self.codes.tolist()
        return codes.index(value) if value in codes else None


def _label_key(label: Hashable) -> Hashable:
    """Labels that differ only in letter case or spacing are one class."""
    return " ".join(label.casefold().split()) if isinstance(label, str) else label


def _flag_key(name: Hashable) -> Hashable:
    """CF flags have underscores for spaces."""
    return _label_key(name.replace("_", " ") if isinstance(name, str) else name)


def _stand_for_missing(labels: pd.Index, attrs: Mapping[Any, Any]) -> np.ndarray:
    """Blanks and codes, as a column of text may hold them."""
    texts = labels.astype(str).str.strip()
    is_code = find_codes(pd.to_numeric(texts, errors="coerce").to_numpy(float), codes_of(attrs))
    return texts == "" if is_code is None else (texts == "") | is_code


def read_classes(y: pd.Series) -> tuple[Classes, np.ndarray]:
    """The classes that occur in `y`, and each row's position among them; -1 if it has none."""
    flags: dict[Any, str] = {}
    if y.dtype.kind in "fiu":  # not `classes < 0`, although it keeps the flags of `classes`
        numbers = np.atleast_1d(y.attrs.get("flag_values", [])).tolist()
        flags = dict(zip(numbers, str(y.attrs.get("flag_meanings", "")).split(), strict=False))
        y = pd.Series(numbers_of(y))
        if flags:
            is_stray = y.notna() & ~y.isin(flags)
            count(is_stray.sum(), "Labels that are not among the flag_values were left out: {n}.")
            y = y.mask(is_stray)
    elif not isinstance(y.dtype, pd.CategoricalDtype):
        commonest_last = y.value_counts(sort=False).sort_values(kind="stable").index
        spelling = {_label_key(label): label for label in commonest_last}
        labels = commonest_last[~_stand_for_missing(commonest_last, y.attrs)]
        y = y.map({label: spelling[_label_key(label)] for label in labels})
    codes, found = pd.factorize(y, sort=True)
    values: list[Any] = [
        int(v) if isinstance(v, float) and v.is_integer() else v for v in found.tolist()
    ]
    if len(values) > MAX_CLASSES:
        raise InputError(
            f"The target has {len(values):,} different values, such as {values[1]!r}; the limit "
            f"is {MAX_CLASSES} classes. Turn an index into classes with gd.classify."
        )
    known = next((s.names for s in SCHEMES.values() if set(values) <= set(s.names)), None)
    if known and not isinstance(y.dtype, pd.CategoricalDtype):  # driest first, not by alphabet
        ordered = [name for name in known if name in values]
        codes, values = np.array([*map(ordered.index, values), -1])[codes], ordered
    return Classes(tuple(values), tuple(flags.get(value, value) for value in values)), codes


@public()
def class_from_shares(
    table: pd.DataFrame,
    columns: Sequence[str] = ("D0", "D1", "D2", "D3", "D4"),
    *,
    cover: float = 50.0,
) -> pd.Series:
    """The worst class that covers `cover` percent of the area, else "no_drought".

    Parameters
    ----------
    table : DataFrame
        A row for each place and time.
    columns : list of str
        The percentages of the area in each class or worse, mildest first, as the US Drought
        Monitor publishes them.
    cover : float
        In percent. With 50 the result is the class of the median place.

    Returns
    -------
    Series
        Ordered categories, missing where a share is.

    Examples
    --------
    >>> import pandas as pd
    >>> from gridrought.learning.labels import class_from_shares
    >>> shares = pd.DataFrame({"D0": [40, 100], "D1": [0, 60], "D2": [0, 10]})
    >>> class_from_shares(shares, ["D0", "D1", "D2"]).tolist()
    ['no_drought', 'D1']
    """
    if not 0 < cover <= 100:
        raise OptionError(f"cover={cover!r} must be a percentage above 0, such as 50.")
    shares = Schema.of_columns(columns).rows(table)
    wrong = (np.diff(shares, axis=1, prepend=100) > 0.05).any(axis=1)
    if wrong.any() or 0 < np.nanmax(shares, initial=0) <= 1:
        row = int(wrong.argmax() if wrong.any() else np.nanargmax(shares[:, 0]))
        raise InputError(
            f"Row {row + 1} has the shares {shares[row].tolist()}. Give cumulative percentages, "
            "in which each class includes the worse ones, with the mildest first."
        )
    codes = np.where(np.isnan(shares).any(axis=1), -1, (shares >= cover).sum(axis=1))
    classes = pd.Categorical.from_codes(codes, ["no_drought", *columns], ordered=True)
    return pd.Series(classes, table.index, name="drought_class")
