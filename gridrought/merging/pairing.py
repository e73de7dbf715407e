"""Reading the gauges, and the products where the gauges stand."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import compress

import dask
import dask.array
import numpy as np
import xarray as xr

from gridrought.cube.grid import Grid, find_lat_lon, grid_of
from gridrought.cube.tally import count, judged_now, uncounted
from gridrought.errors import InputError, UnitsError, advice, listed
from gridrought.merging.anomalies import AnomalyScaling
from gridrought.merging.network import (
    LEAST_MM_A_YEAR,
    GaugeReadings,
    GivenGauges,
    Network,
    levels,
    screen,
    without_lone_outliers,
)
from gridrought.merging.places import Places, as_series, as_tiles, mean_of_present
from gridrought.merging.products import MergeInput, Products, read_one, station_rows
from gridrought.records.arrays import missing_with
from gridrought.records.inputs import Data, pick
from gridrought.records.quality import flags_by_step
from gridrought.records.record import Record, read_record
from gridrought.records.timeaxis import read_time
from gridrought.records.units import conversion
from gridrought.records.variables import VARIABLES
from gridrought.spatial.locate import containing_cell
from gridrought.spatial.stations import at_stations, points_of

_UNITS_OF_TOTALS = ("mm", "0.1 mm", "0.01 inch", "cm", "inch", "mm/day")
_UNITS_OF_TEMPERATURES = ("degC", "K", "degF")
# Units are settled if one fits the products this well, and every other is at least this far off.
_SETTLING_RATIOS, _SETTLING_DEGREES = (1.6, 2.2), (8.0, 16.0)


def cells_of(grid: Grid, points: Grid) -> np.ndarray:
    if grid.kind == "points":
        return station_rows(grid, points)
    return containing_cell(grid, *points.flat())


def _only(array: xr.DataArray, dims: tuple[Hashable, ...], name: str) -> xr.Variable:
    """The values along `dims`, which must be all that matter."""
    others = [dim for dim in array.dims if dim not in dims]
    if any(array.sizes[dim] > 1 for dim in others):
        raise InputError(
            f"{name} also varies along {listed(others)}. Gauges are set against one series for "
            f"each place: select one with isel({others[0]}=0), or take the mean."
        )
    return array.variable.squeeze(others).set_dims(dims)


def _sampled(
    name: str, record: MergeInput, points: Grid
) -> tuple[np.ndarray, np.ndarray | dask.array.Array]:
    """Which stations lie on a product, and its raw series there as (stations, time)."""
    grid = grid_of(record.array)
    cells = cells_of(grid, points)
    inside = cells >= 0
    if not inside.any() and grid.kind == "points":
        raise InputError(
            f"Product {name!r} is a set of stations, which pair with gauges by name, and they "
            "share none. If its points are those of a grid, make it one, with "
            ".set_index(station=['lat', 'lon']).unstack('station')."
        )
    if not inside.any():
        raise InputError(
            f"No gauge lies on product {name!r}: the gauges span {points.extent()}, and the "
            f"product {grid.extent()}. Are latitude and longitude swapped?"
        )
    if grid.kind == "points":
        values = _only(record.array, (*grid.dims, record.dim), name).data
        return inside, (values if grid.dims else values[None])[cells[inside]]
    lat, lon = (("gauge", part[inside]) for part in points.flat())
    values = at_stations(record.array, xr.Dataset(coords={"lat": lat, "lon": lon}))
    return inside, _only(values, ("gauge", record.dim), f"Product {name!r}").data


def _cleaned(record: MergeInput, series: np.ndarray) -> np.ndarray:
    return as_series(record.cleaner(as_tiles(series)), len(series))


def products_at(
    products: Products, points: Grid, is_counted: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The products as (products, gauges, steps), and which gauges lie on any of them."""
    with judged_now(is_told=is_counted):
        samples = [_sampled(name, record, points) for name, record in products.records.items()]
        raw = dask.compute(*(values for _, values in samples))
        estimates = np.full((len(samples), points.size, len(products.steps)), np.nan)
        for i, record in enumerate(products.records.values()):
            estimates[i, samples[i][0]] = _cleaned(record, raw[i])
    for i, (name, record) in enumerate(products.records.items()):
        if (
            np.isfinite(estimates[i]).sum()
            < np.isfinite(raw[i][:, record.cleaner.source[record.covered]]).sum()
        ):
            with uncounted():  # an impossible value gives way to a neighbouring cell, as a gap does
                inside, values = _sampled(name, record.possible(), points)
                estimates[i, inside] = _cleaned(record, np.asarray(values))
    return estimates, np.any([inside for inside, _ in samples], axis=0)


def as_stations(gauges: Data, variable: str) -> xr.DataArray:
    """The readings in time order, along a dimension of stations even if they are one series."""
    try:
        array, axis = read_time(pick(gauges, variable))
    except InputError as error:
        raise type(error)(f"The gauges: {error}") from error
    if array.ndim > 1:
        return array
    lone = {name: ("station", c.values[None]) for name, c in array.coords.items() if not c.ndim}
    array = array.drop_vars(lone).expand_dims("station").assign_coords(lone)
    return array.transpose(axis.dim, ...)


def _on_steps(record: Record, products: Products, dim: Hashable) -> np.ndarray:
    own = MergeInput.over(record, products.steps, "gauges")
    return _cleaned(own, _only(own.array, (dim, own.dim), "The gauges' data").values)


def readings_of(gauges: xr.DataArray, products: Products, dim: Hashable) -> GaugeReadings:
    variable, freq, allowed = products.variable, products.steps.freq, products.max_missing
    with judged_now():
        observed = _on_steps(read_one(gauges, "The gauges", variable, freq, allowed), products, dim)
    if (flags := flags_by_step(gauges, freq, allowed)) is None:
        return GaugeReadings(observed, np.zeros(observed.shape, np.int8))
    codes = _on_steps(read_record({"flags": flags}, freq), products, dim)
    return GaugeReadings(observed, np.nan_to_num(codes).astype(np.int8))


def _settled_units(
    gauges: xr.DataArray, products: Products, estimates: np.ndarray, dim: Hashable
) -> str | None:
    """The only units in which gauges that state none can agree with the products."""
    variable, steps = VARIABLES[products.variable], products.steps
    if not (variable.is_total or variable.units == "degC"):
        return None
    with uncounted():
        options = {"any_values": [variable.name], "max_missing": products.max_missing}
        record = read_record({variable.name: gauges}, steps.freq, **options)  # type: ignore[arg-type]
        stated, theirs = _on_steps(record, products, dim), mean_of_present(estimates, 0)
    stated, theirs = missing_with(stated, theirs), missing_with(theirs, stated)
    theirs = mean_of_present(theirs, 1)
    candidates: tuple[str, ...] = _UNITS_OF_TEMPERATURES
    if variable.is_total:
        theirs[theirs < LEAST_MM_A_YEAR / steps.per_year] = np.nan  # any ratio is possible
        is_daily = read_time(gauges)[1].spacing < 1.1  # and then mm/day is mm
        candidates = _UNITS_OF_TOTALS[:-1] if is_daily else _UNITS_OF_TOTALS
    if np.isnan(theirs).all():
        return None
    off = {}
    for name in candidates:
        units = conversion(name, variable.name)
        ours = mean_of_present(stated * units.factors(*steps.lengths) + units.offset, 1)
        gaps = np.log(ours.clip(1e-9) / theirs) if variable.is_total else ours - theirs
        off[name] = abs(np.nanmedian(gaps))
    fits, rules_out = np.log(_SETTLING_RATIOS) if variable.is_total else _SETTLING_DEGREES
    best, second, *_ = sorted(off, key=off.__getitem__)
    if off[best] > fits or off[second] < rules_out:
        first, other = (advice(units={variable.name: name}) for name in (best, second))
        raise UnitsError(
            f"The gauges have no units, and the products do not settle them: {best!r} fits best, "
            f"then {second!r}. Read the gauges with {first} or {other}, whichever is true."
        )
    count(
        1,
        f"The gauges state no units. They are taken as {best!r}, the only usual units in which "
        f"they agree with the products. To state them, pass {advice(units={variable.name: best})}.",
    )
    return best


def _check_overlap(
    gauges: xr.DataArray, observed: np.ndarray, products: Products, is_fitted: np.ndarray
) -> None:
    overlaps = (products.covered & ~np.isnan(observed).all(axis=0) & is_fitted).any(axis=1)
    if overlaps.all():
        return
    within = "" if is_fitted.all() else " in the calibration period"
    first, last = (str(stamp)[:7] for stamp in read_time(gauges)[1].stamps[[0, -1]])
    if not overlaps.any():
        raise InputError(
            f"The gauges have no value{within} in any {products.steps.freq} of the products: "
            f"gauges {first} to {last}; {products.spans}. Give ones that overlap in time."
        )
    spans = "; ".join(one.span for one in compress(products.records.values(), ~overlaps))
    count(1, f"The gauges {first} to {last} have no reading{within} by which to judge {spans}.")


def pair(
    products: Products,
    gauges: Data,
    scaling: AnomalyScaling,
    elevation: xr.DataArray | None,
    like: Data | None,
    *,
    is_only_pass: bool,
) -> tuple[Network, GivenGauges]:
    """Sample the products at the gauges. `like` has the grid of a merge, if there is to be one.

    What is left out of the products is counted here only if no later pass will count it.
    """
    array = as_stations(gauges, products.variable)
    if find_lat_lon(array) is None:
        raise InputError(
            "The gauges have no positions. Read them with locations= (on the command line, "
            "--locations), a table of each station's lat and lon."
        )
    points, units = points_of(array), None
    if not points.dims:
        raise InputError("The gauges share one position. Give each its own lat and lon.")
    estimates, is_inside = products_at(products, points, is_only_pass)
    if not array.attrs.get("units"):
        fitted = np.where(scaling.is_fitted, estimates, np.nan)
        units = _settled_units(array, products, fitted, points.dims[0])
        array = array.assign_attrs(units=units)
    readings = readings_of(array, products, points.dims[0])
    observed, is_outlier = readings.values, readings.is_outlier
    _check_overlap(array, observed, products, scaling.is_fitted)
    cell = np.arange(points.size) if like is None else cells_of(grid_of(like), points)
    places = Places.at(*points.flat(), cell, _heights(points, elevation))
    network = Network(products.variable, products.steps, scaling, places, observed, estimates)
    level = levels(replace(network, observed=np.where(is_outlier, np.nan, observed)))
    network = without_lone_outliers(network, is_outlier, level)
    screening = screen(network, is_inside & ~np.isnan(points.lat + points.lon), level)
    stations = GivenGauges(points, screening, readings, units)
    stations.report()
    return screening.apply(network), stations


def read_elevation(elevation: Data | None) -> xr.DataArray | None:
    """One map, in metres."""
    if elevation is None:
        return None
    array = pick(elevation, "orog", "elevation")
    others = [dim for dim in array.dims if dim not in grid_of(array).dims]
    if any(array.sizes[dim] > 1 for dim in others):
        raise InputError(f"The elevation varies along {listed(others)}. Select one map of it.")
    return _in_metres(array.squeeze(others, drop=True).astype(np.float32).compute())


def _in_metres(heights: xr.DataArray) -> xr.DataArray:
    """With gaps for what is impossible. Heights without units are taken to be in metres."""
    metres = heights * conversion(heights.attrs.get("units") or "m", "orog").factor
    low, high = VARIABLES["orog"].valid
    return metres.where((metres > low) & (metres < high)).rename("orog")


def _heights(points: Grid, elevation: xr.DataArray | None) -> np.ndarray:
    """The gauges' own elevations, and where they have none that of their cell."""
    if elevation is None:
        return np.full(points.size, np.nan)
    grid = grid_of(elevation)
    cells = cells_of(grid, points)
    heights = np.r_[elevation.transpose(*grid.dims).values.ravel(), np.nan][cells]
    own = next((points.coords[k] for k in ("orog", "elevation") if k in points.coords), None)
    if own is None:
        return heights
    metres = _in_metres(xr.DataArray(own)).values
    return np.where(np.isnan(metres), heights, metres)
