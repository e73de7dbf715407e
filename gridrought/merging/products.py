"""Several products of one variable, on one time axis and, for merging, one grid."""

import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from gridrought.cube.grid import Grid, grid_of
from gridrought.cube.tally import gather, tallied, uncounted
from gridrought.errors import CalibrationError, InputError, UnitsError, advice, choose, listed
from gridrought.merging.network import GaugeReadings
from gridrought.records.cleaning import Cleaner
from gridrought.records.inputs import Data, pick
from gridrought.records.missing import blank_codes, count_impossible
from gridrought.records.periods import PeriodLike, read_period
from gridrought.records.quality import PARTIAL, SUFFIX
from gridrought.records.record import Record, read_record
from gridrought.records.resample import steps_covered
from gridrought.records.steps import Steps, steps_of_years
from gridrought.records.timeaxis import read_time, source_days
from gridrought.records.variables import VARIABLES
from gridrought.spatial.regrid import cell_size, regrid
from gridrought.spatial.stations import at_stations

_MOST_IMPOSSIBLE = 0.2  # of a product's values; anomalies have about half
_SAME_PLACE = 1e-4  # degrees


@dataclass(frozen=True)
class _ImpossibleShare:
    """Refuses a product of which too much was left out before it was regridded."""

    name: str
    stated: str | None

    def __call__(self, sums: np.ndarray, is_whole: bool) -> None:
        impossible, known = sums
        if is_whole and impossible > _MOST_IMPOSSIBLE * known:
            raise UnitsError(
                f"{self.name} is marked {self.stated!r}, but {impossible / known:.0%} of "
                "its values are then not believable. Are they anomalies, or in other units? "
                "Correct the values or attrs['units']."
            )


def _blank_impossible(values: np.ndarray, cleaner: Cleaner) -> np.ndarray:
    variable = cleaner.variable
    limits = (np.array(variable.valid)[:, None] - cleaner.offset) / cleaner.factor
    low, high = limits.min(), limits.max()
    finding = _ImpossibleShare(variable.long_name, cleaner.stated)
    with tallied(is_whole=False):
        if not (np.fmin.reduce(values, None) < low or np.fmax.reduce(values, None) > high):
            gather(finding, 0, values.size)
            return values
        values = blank_codes(values, cleaner.codes or (), variable.name)
        is_out = (values < low) | (values > high)
        found = values[is_out]
        count_impossible(np.isfinite(found).sum(), variable.name)
        # One number over and over is somebody's code.
        gather(finding, np.count_nonzero(found != found[:1]), np.count_nonzero(values == values))
    return np.where(is_out, np.nan, values)


@dataclass(frozen=True)
class MergeInput:
    """A product or the gauges, with time along `dim`. `cleaner` fills the common steps."""

    array: xr.DataArray
    dim: Hashable
    cleaner: Cleaner
    span: str
    source_days: float = np.nan  # between the rows that were given, where that can be told
    is_partial: np.ndarray | bool = False  # for each common step, whether it lacks some dates

    @classmethod
    def over(cls, record: Record, steps: Steps, name: str) -> "MergeInput":
        own = record.steps
        if own.per_year != steps.per_year:
            raise InputError(
                "Days of a 360-day calendar cannot pair with others. Use freq='month'."
            )
        (cleaner,) = record.cleaners_on(steps).values()
        # Under a name of its own, each input's units are judged apart from the others'.
        variable = replace(cleaner.variable, long_name=f"{cleaner.variable.long_name} of {name!r}")
        units_check = cleaner.units_check and replace(cleaner.units_check, variable=variable)
        cleaner = replace(cleaner, variable=variable, units_check=units_check)
        span = f"{name} {own.label(0)} to {own.label(-1)}"
        return cls(record.data.rename(variable.name), record.dim, cleaner, span)

    def possible(self) -> "MergeInput":
        """With gaps for impossible values, for a step that would average or pick among cells."""
        blank = functools.partial(_blank_impossible, cleaner=self.cleaner)
        values = self.array.data.astype(np.result_type(self.array.dtype, np.float32), copy=False)
        values = values.map_blocks(blank, meta=values) if self.array.chunks else blank(values)
        return replace(self, array=self.array.copy(deep=False, data=values))

    def on(self, like: Data, target: Grid) -> "MergeInput":
        """On another grid."""
        is_there = _same_places(_transposed(grid_of(self.array), target), target)
        return replace(
            self, array=on_grid_of((self if is_there else self.possible()).array, like, target)
        )

    def at_steps(self, rows: slice) -> "MergeInput":
        """For some of the common steps."""
        is_partial = np.broadcast_to(self.is_partial, self.covered.shape)[rows]
        cleaner = self.cleaner.rows(rows, self.cleaner.source[rows])
        return replace(self, cleaner=cleaner, is_partial=is_partial)

    def emptied(self) -> "MergeInput":
        """A stand-in for a product that is absent."""
        cleaner = replace(
            self.cleaner, source=np.full_like(self.cleaner.source, -1), units_check=None
        )
        return replace(self, array=self.array.isel({self.dim: [0]}), cleaner=cleaner)

    @property
    def covered(self) -> np.ndarray:
        return self.cleaner.source >= 0


@dataclass(frozen=True)
class Products:
    """`steps` run from the first step of any product to the last, with `stamps` as their dates."""

    variable: str
    records: dict[str, MergeInput]
    steps: Steps
    stamps: np.ndarray
    max_missing: int

    @property
    def covered(self) -> np.ndarray:
        """Which steps each product has, as (products, steps)."""
        return np.stack([record.covered for record in self.records.values()])

    @property
    def as_readings(self) -> GaugeReadings:
        """Each product as a gauge that reads 0 in the steps that it has."""
        partial = [one.covered & one.is_partial for one in self.records.values()]
        flags = (np.stack(partial) * PARTIAL).astype(np.int8)
        return GaugeReadings(np.where(self.covered, 0.0, np.nan), flags)

    @property
    def spans(self) -> str:
        return "; ".join(record.span for record in self.records.values())

    def origins(self, *given: Data | None) -> list[Data]:
        """What a result takes its provenance from: the inputs, and this variable within them."""
        inputs = [data for data in given if data is not None]
        return [*inputs, *(pick(data, self.variable) for data in inputs)]

    def from_step(self, key: int) -> "Products":
        """Without the steps before the one with this `key`."""
        rows = slice(int(np.searchsorted(self.steps.key, key)), None)
        records = {name: record.at_steps(rows) for name, record in self.records.items()}
        return replace(self, records=records, steps=self.steps[rows], stamps=self.stamps[rows])

    def _finest(self) -> xr.DataArray:
        """The first product at stations, or else the first with the smallest cells."""
        arrays = [record.array for record in self.records.values()]
        sizes = np.array([_cell_area(grid_of(array)) for array in arrays])
        return arrays[np.argmax(sizes <= 1.05 * sizes.min())]

    def on_one_grid(self, grid: Data | float | str | None) -> tuple["Products", Data]:
        """The products on `grid`, by default the finest one's; and a cube that has that grid."""
        if isinstance(grid, str):
            grid = self.records[choose("grid", grid, self.records)].array
        like = grid if isinstance(grid, Data) else self._finest()
        if grid is not None and not isinstance(grid, Data):
            one_map = like.isel({dim: 0 for dim in like.dims if dim not in grid_of(like).dims})
            like = regrid(xr.zeros_like(one_map), grid)  # type: ignore[type-var]
        target, records = grid_of(like), {}
        for name, record in self.records.items():
            try:
                records[name] = record.on(like, target)
            except InputError as error:
                raise InputError(f"Product {name!r}: {error}") from error
        return replace(self, records=records), like

    def fitted_steps(self, calibration: PeriodLike | None) -> np.ndarray:
        """Which steps lie in `calibration`. Unlike an index, a merge can learn from a few."""
        period, (first, last) = read_period("calibration", calibration), self.steps.year[[0, -1]]
        if any(not first <= end[0] <= last for end in (period.first, period.last) if end):
            raise CalibrationError(
                f"The calibration period {period} is not covered by the products ({self.spans}). "
                f"Choose years in {first}-{last}."
            )
        fitted = period.holds(self.steps)
        for record in self.records.values():
            if not (record.covered & fitted).any():
                raise CalibrationError(
                    f"The product {record.span} has no step in the calibration period {period}. "
                    "Widen the period, or leave it out."
                )
        return fitted


def _cell_area(grid: Grid) -> float:
    """Of a usual cell, in square degrees."""
    return 0.0 if grid.kind == "points" or grid.size == 1 else cell_size(grid) ** 2


def _same_places(own: Grid, target: Grid) -> bool:
    if (own.shape, own.kind) != (target.shape, target.kind):
        return False
    pairs = (own.lat, target.lat), (own.lon, target.lon)
    return all(np.allclose(a, b, 0, _SAME_PLACE, equal_nan=True) for a, b in pairs)


def station_rows(own: Grid, wanted: Grid) -> np.ndarray:
    """Where each of the `wanted` stations is among `own`, by name; -1 if it is not."""
    if _same_places(own, wanted):
        return np.arange(own.size)
    labels = [grid.coords.get(grid.dims[0]) if grid.dims else None for grid in (own, wanted)]
    if labels[0] is None or labels[1] is None or not labels[0].to_index().is_unique:
        raise InputError("Series at stations pair by name. Give each station a name of its own.")
    return labels[0].to_index().astype(str).get_indexer(labels[1].to_index().astype(str))


def _transposed(own: Grid, target: Grid) -> Grid:
    """`own` with its dimensions in the order of `target`, if that is all that differs."""
    if own.kind == target.kind == "rectilinear" and own.dims == target.dims[::-1]:
        return replace(own, dims=target.dims, lat=own.lat.T, lon=own.lon.T)
    return own


def on_grid_of(array: xr.DataArray, like: Data, target: Grid) -> xr.DataArray:
    """`array` along the dimensions of `target`."""
    own = _transposed(grid_of(array), target)
    if not _same_places(own, target):
        if target.kind != "points":
            # Averaging keeps totals, but on smaller cells it would leave the old ones as blocks.
            coarser = _cell_area(target) > 1.1 * _cell_area(own)
            return regrid(array, like, method="conservative" if coarser else "bilinear")
        if own.kind != "points":
            return at_stations(array, like)
        rows = xr.Variable(own.dims, station_rows(own, target))
        array = array.isel({own.dims[0]: rows}).where(rows >= 0)
    names = {old: new for old, new in zip(own.dims, target.dims, strict=True) if old != new}
    return array.drop_vars(own.coords).rename(names).assign_coords(target.coords)


def _variable_of(inputs: list[Data | None]) -> str:
    """The one known variable that the inputs are named for."""
    known = [
        {data.name} if isinstance(data, xr.DataArray) else set(data.data_vars) - {"orog"}
        for data in inputs
        if isinstance(data, Data)
    ]
    known = [names & VARIABLES.keys() for names in known if names & VARIABLES.keys()]
    shared = set.intersection(*known) if known else set()
    if len(shared) != 1:
        found = listed(sorted(map(str, set().union(*known)))) or "no variable that is known"
        raise InputError(
            f"It is not clear which variable to use: the inputs hold {found}. Select the same "
            f"one in each, as ds.pr, or name it, as with {advice(variable='pr')}."
        )
    return str(shared.pop())


def read_one(data: Data, name: str, variable: str, freq: str, max_missing: int) -> Record:
    try:
        return read_record({variable: pick(data, variable)}, freq, max_missing=max_missing)
    except InputError as error:
        raise type(error)(f"{name}: {error}") from error


def read_products(
    products: Mapping[str, Data],
    gauges: Data | None,
    variable: str | None,
    freq: str,
    max_missing: int = 0,
) -> Products:
    if not isinstance(products, Mapping) or not products:
        raise InputError(
            f"The products are {'empty' if isinstance(products, Mapping) else 'not named'}. "
            "Give them as {'era5': first, 'cru': second}."
        )
    variable = choose("variable", variable or _variable_of([gauges, *products.values()]), VARIABLES)
    series = {
        str(k): read_one(data, f"Product {k!r}", variable, freq, max_missing)
        for k, data in products.items()
    }
    own_stamps = [one.data[one.dim].values for one in series.values()]
    # The calendar that can hold the most: one with leap days, and cftime dates if any has them.
    like, widest = max(
        zip(own_stamps, series.values(), strict=True),
        key=lambda pair: ("standard" in pair[1].steps.calendar, pair[0].dtype.kind == "O"),
    )
    first = min((one.steps for one in series.values()), key=lambda steps: steps.key[0])
    last = max((one.steps for one in series.values()), key=lambda steps: steps.key[-1])
    steps = steps_of_years(freq, widest.steps.calendar, int(first.year[0]), int(last.year[-1]))
    steps = steps[(steps.key >= first.key[0]) & (steps.key <= last.key[-1])]
    records = {name: MergeInput.over(one, steps, name) for name, one in series.items()}
    for name, data in products.items():
        array = pick(data, variable)
        with uncounted():
            array, axis = read_time(array)
            days = source_days(array)
        own, absent = steps_covered(axis, freq)
        is_partial = absent > 0
        if (flags := array.coords.get(f"{variable}{SUFFIX}")) is not None and flags.ndim == 1:
            is_partial = is_partial | (flags.values == PARTIAL if axis.freq == freq else False)
        is_partial = np.isin(steps.key, own.key[is_partial])
        records[str(name)] = replace(records[str(name)], source_days=days, is_partial=is_partial)
    whole = [stamps for stamps in own_stamps if len(stamps) == len(steps)]
    if like.dtype.kind == "M" and (first.year[0] < 1678 or last.year[-1] > 2261):
        like = like.astype("datetime64[s]")
    return Products(
        variable, records, steps, whole[0] if whole else steps.stamps(like), max_missing
    )
