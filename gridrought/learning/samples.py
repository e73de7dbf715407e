"""Rows to learn from, out of a table or cubes, each with its time and station."""

import functools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.bridge import Output
from gridrought.cube.tally import count
from gridrought.errors import InputError, OptionError, listed
from gridrought.io.tables.names import column_for
from gridrought.learning import sites
from gridrought.learning.columns import Column, as_column, row_times, without_labels
from gridrought.learning.labels import Classes, read_classes
from gridrought.learning.schema import Features, Schema, as_cubes, as_frame, find_name, numbers_of
from gridrought.learning.splits import thin
from gridrought.records.options import check_count
from gridrought.records.provenance import fitted_through
from gridrought.records.quality import without_flagged
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import read_time, time_dim

MAX_ROWS = 100_000
_MIN_YEARS_AS_GROUPS = 5

Attributes: TypeAlias = Mapping[Hashable, Mapping[Any, Any]]


@dataclass(frozen=True)
class Samples:
    """`y` is numbers, or positions in `classes`. `step`, `group` and `station` count from 0.

    A group's rows are too alike to validate each other. It is a year if there are enough, else a
    step, else a row. `previous` is the class at the station's time before, or -1, found before any
    row was left out.
    """

    schema: Schema
    classes: Classes | None
    x: np.ndarray
    y: np.ndarray
    step: np.ndarray
    group: np.ndarray
    station: np.ndarray
    previous: np.ndarray
    times: np.ndarray | None  # each step as text; None without times
    days: np.ndarray | None  # the first and last day of each step, as text; None without dates
    attributes: Attributes  # of the features
    target_attrs: Mapping[Any, Any]
    n_places: int  # before any were drawn
    n_rows: int  # of the places that were read, before any were drawn

    @property
    def n_classes(self) -> int:
        return len(self.classes.values) if self.classes else 0

    @property
    def fitted_through(self) -> str | None:
        """The last day that a model of these rows sees, itself or through a fitted input."""
        days = [fitted_through(attrs) for attrs in (*self.attributes.values(), self.target_attrs)]
        days += [] if self.days is None else [str(self.days[self.step.max(), 1])]
        return max(filter(None, days), default=None)

    @property
    def draw(self) -> str | None:
        """What a limit on the rows has left of the data, in words. None if it left all."""
        if (places := len(np.unique(self.station))) < self.n_places:
            return f"a draw of {places:,} of {self.n_places:,} places"
        if len(self.y) < self.n_rows:
            return f"a draw of {len(self.y):,} of {self.n_rows:,} rows"
        return None

    def __getitem__(self, rows: np.ndarray) -> "Samples":
        names = ("x", "y", "step", "group", "station", "previous")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})


@dataclass(frozen=True)
class _Rows:
    """As they were read. `days` gives the first and last day of each of some times, if it can."""

    schema: Schema
    x: np.ndarray
    y: pd.Series
    time: np.ndarray | None
    days: Callable[[np.ndarray], np.ndarray] | None
    station: np.ndarray | None
    attributes: Attributes
    n_places: int | None = None  # if only some of them were read


def read_samples(
    x: Features,
    y: Column | xr.DataArray,
    *,
    features: Sequence[Hashable] | None = None,
    time: Column | None = None,
    station: Column | None = None,
    max_rows: int = MAX_ROWS,
    max_missing: int = 0,
    seed: int = 0,
    classes: bool = False,
    schema: Schema | None = None,
) -> Samples:
    """The rows that have a target and any feature, from as many places as fit in `max_rows`."""
    check_count("max_rows", max_rows, 10)
    check_count("max_missing", max_missing, 0)
    check_count("seed", seed, 0)
    features = schema.names if schema else [features] if isinstance(features, str) else features
    cubes = as_cubes(x)
    if cubes is None:
        if not isinstance(x, pd.DataFrame | pd.Series | xr.Dataset | xr.DataArray):
            y = without_labels(y)  # a plain array has no index to pair by
        rows = _table_rows(as_frame(x), y, features, time, station, schema)
    elif time is not None or station is not None:
        raise OptionError("time= and station= name columns of a table. Leave them out for cubes.")
    else:
        rows = _cube_rows(cubes, y, features, schema, max_rows, max_missing, seed)
    is_labelled = rows.y.dtype.kind not in "fiu" or "flag_meanings" in rows.y.attrs
    found, target = read_classes(rows.y) if classes or is_labelled else (None, numbers_of(rows.y))
    has_target = np.isfinite(target) if found is None else target >= 0
    kept = has_target & ~np.isnan(rows.x).all(axis=1)
    if not kept.any():
        raise InputError(
            f"In each of the {len(kept):,} rows the target or every feature is missing. Check both."
        )
    count((has_target & ~kept).sum(), "Rows without any feature were left out: {n}.")
    if cubes is None:  # a cube's rows are only formed here, so a missing label loses nothing
        count((~has_target).sum(), "Rows without a target were left out: {n}.")
    where = np.zeros(len(kept), int) if rows.station is None else pd.factorize(rows.station)[0]
    samples = Samples(
        schema=rows.schema,
        classes=found,
        x=rows.x[kept],
        y=target[kept],
        station=where[kept],
        previous=_previous(target if found else None, rows.time, where)[kept],
        attributes=rows.attributes,
        target_attrs=rows.y.attrs,
        n_places=rows.n_places or len(np.unique(where[kept])),
        n_rows=int(kept.sum()),
        **_timing(rows, kept),
    )
    return samples[_limited_rows(samples.station, max_rows, seed)]


def _previous(labels: np.ndarray | None, time: np.ndarray | None, where: np.ndarray) -> np.ndarray:
    """Each row's last known class at its station; all -1 if a time has several rows there."""
    previous = np.full(len(where), -1)
    if labels is not None and time is not None:
        step = pd.factorize(time, sort=True)[0]
        order = np.lexsort([step, where])
        order = order[((labels >= 0) & (step >= 0))[order]]
        follows = np.diff(where[order]) == 0
        if not (follows & (np.diff(step[order]) == 0)).any():
            previous[order[1:][follows]] = labels[order[:-1][follows]]
    return previous


def _timing(rows: _Rows, kept: np.ndarray) -> dict[str, Any]:
    """The fields of `Samples` that tell the time."""
    if rows.time is None:
        order = np.arange(kept.sum())
        return {"step": order, "group": order, "times": None, "days": None}
    if pd.isna(rows.time[kept]).any():
        row = np.flatnonzero(kept & pd.isna(rows.time))[0] + 1
        raise InputError(f"Row {row} has no time. Fill it in, or drop the row.")
    step, times = pd.factorize(rows.time[kept], sort=True)
    days = None if rows.days is None else rows.days(times)
    group, names = step, pd.Index(times).astype(str).to_numpy()
    if days is not None:
        years, year = np.unique(days[:, 0].astype("U4"), return_inverse=True)
        group = year[step] if len(years) >= _MIN_YEARS_AS_GROUPS else step
        names = years if len(years) == len(days) else days[:, 0]
    return {"step": step, "group": group, "times": names, "days": days}


def _limited_rows(station: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """At most `limit` rows: whole stations if two or more fit, so that series stay unbroken."""
    if len(station) <= limit:
        return np.arange(len(station))
    codes = np.unique(station, return_inverse=True)[1]
    order = np.random.default_rng(seed).permutation(codes.max() + 1)
    chosen = order[np.cumsum(np.bincount(codes)[order]) <= limit]
    return (
        np.flatnonzero(np.isin(codes, chosen)) if len(chosen) > 1 else thin(len(codes), limit, seed)
    )


def _feature_names(
    features: Sequence[Hashable] | None,
    present: Collection[Hashable],
    taken: list[Hashable],
    target: Hashable,
) -> list[Hashable]:
    if features is None:
        features = [name for name in present if name not in [*taken, target]]
    names = list(dict.fromkeys(find_name(name, present, "feature") for name in features))
    if target in names:
        raise OptionError(f"The target {target!r} is among the features. Leave it out of them.")
    if not names:
        raise InputError("There is no feature besides the target, time and station. Add one.")
    return names


def _table_rows(
    frame: pd.DataFrame,
    y: Any,
    features: Sequence[Hashable] | None,
    time: Column | None,
    station: Column | None,
    schema: Schema | None,
) -> _Rows:
    own = list(frame.columns)
    if isinstance(y, str):
        target = find_name(y, own, "target")
        y = frame[target]
    else:
        y = as_column(frame, y, "target")
        # A target taken from the table itself, as in f(table, table.label), is not a feature.
        target = y.name if own.count(y.name) == 1 and y.equals(frame[y.name]) else None
    labelled = [name for name in frame.index.names if name is not None and name not in own]
    frame = frame.assign(**{str(name): frame.index.get_level_values(name) for name in labelled})
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and time is None:
        time = frame.index
    texts = [c for c in frame.columns if isinstance(c, str) and c != target]
    dated = [c for c in frame.columns if frame[c].dtype.kind == "M"]
    years, places = column_for("year", texts), column_for("station", texts)
    timed = [*dated, *column_for("time", texts)]
    times, days = row_times(frame, time, timed, texts)
    if station is None and places:
        station = places[0]
    named = [find_name(n, frame.columns, "column") for n in (time, station) if isinstance(n, str)]
    taken = [*timed, *years, *places, *named]
    if schema is None:
        names = _feature_names(features, own if features is None else frame.columns, taken, target)
        schema = Schema.of_columns(names)
    if features is None:
        used = {*named, *([*timed, *years][:1] if time is None else [])}
        unused = [n for n in own if n in taken and n not in used and frame[n].dtype.kind == "f"]
        count(
            len(unused),
            f"Columns named like a time or a place are not features ({listed(unused)}): {{n}}. "
            "List them in features= to use them.",
        )
    stations = None if station is None else as_column(frame, station, "station").to_numpy()
    return _Rows(schema, schema.rows(frame), y, times, days, stations, {"the table": frame.attrs})


def _days_of_steps(steps: Steps, positions: np.ndarray) -> np.ndarray:
    return np.array([[(steps.label(n) + "-01-01")[:10], steps.last_day(n)] for n in positions])


def _name_among(cubes: xr.Dataset, array: xr.DataArray) -> Hashable | None:
    """The variable of `cubes` that `array` is, if any. `as_cubes` has named each scale apart."""
    name = array.name
    if name not in cubes.data_vars and "scale" in array.coords and not array["scale"].ndim:
        name = f"{name or 'x'}_{array['scale'].item()}"
    if name not in cubes.data_vars or cubes[name].dtype != array.dtype:
        return None
    is_same = cubes[name].reset_coords(drop=True).equals(array.reset_coords(drop=True))
    return name if is_same else None


def _cube_rows(
    cubes: xr.Dataset,
    y: object,
    features: Sequence[Hashable] | None,
    schema: Schema | None,
    max_rows: int,
    max_missing: int,
    seed: int,
) -> _Rows:
    target = find_name(y, cubes.data_vars, "target") if isinstance(y, str) else None
    y = cubes[target] if target else y
    if not isinstance(y, xr.DataArray):
        raise InputError(f"With cubes the target must be a DataArray, not {type(y).__name__}.")
    target = target or _name_among(cubes, y)  # as in f(data, data.label)
    freq = read_time(y)[1].freq
    y, y_steps = sites.read_steps(without_flagged(y))
    if schema is None:
        names = _feature_names(features, list(cubes.data_vars), [], target)
        schema = Schema.of_cubes(cubes, names, freq, max_missing)
    cubes = schema.cubes(cubes)
    leader, steps = sites.read_steps(sites.leading(cubes))
    if (own_freq := read_time(leader)[1].freq) != freq:
        raise InputError(
            f"The features have a step of a {own_freq or 'week or the like'} and the target of "
            f"a {freq or 'week or the like'}. Resample the features to the target's times."
        )
    in_x, in_y = sites.common_times(steps, y_steps)
    count(
        len(steps) + len(y_steps) - 2 * len(in_x),
        f"Only the times that the features ({sites.span_of(steps)}) and the target "
        f"({sites.span_of(y_steps)}) share are used. Steps left out: {{n}}.",
    )
    cubes, y = cubes.isel({time_dim(cubes): in_x}), y.isel({time_dim(y): in_y})
    places, observed = sites.has_values(leader), sites.has_values(y)
    cells = sites.cells_under(observed, places)
    sites.count_stations(observed & (cells < 0), "without features")
    cell = cells.values.ravel()
    drawn = sites.draw_sites(np.minimum(cell, 0), max(max_rows // len(in_x), 2), seed)
    picked, dim = sites.take_sites(cubes, places, cell[drawn]), time_dim(cubes)
    if extra := set(picked.dims) - {dim, sites.SITE}:
        raise InputError(f"Only some features vary along {extra}. Select one value of it.")
    output = Output({dim: len(in_x), "feature": len(schema.names)}, np.float64)
    table = schema.map_rows(picked, lambda x: {"x": x.swapaxes(-1, -2)}, {"x": output})["x"]
    x = table.transpose(dim, sites.SITE, "feature").values.reshape(-1, len(schema.names))
    labels = pd.Series(sites.take_sites(y, cells, drawn).values.ravel(), name=y.name)
    labels.attrs = dict(y.attrs)
    time, days = np.repeat(in_x, len(drawn)), functools.partial(_days_of_steps, steps)
    attributes = {name: array.attrs for name, array in cubes.items()}
    station, paired = np.tile(cell[drawn], len(in_x)), cell[cell >= 0]
    n_places = len(np.unique(paired)) if len(drawn) < len(paired) else None
    return _Rows(schema, x, labels, time, days, station, attributes, n_places)
