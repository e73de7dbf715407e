"""Optional quality control: flag wrong readings and outliers, fill short gaps, record each."""

import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.cube.grid import find_lat_lon, unit_vectors
from gridrought.cube.tally import uncounted
from gridrought.errors import InputError, choose, listed
from gridrought.io.gauge_checks import judge_readings
from gridrought.kernels import quality
from gridrought.kernels.status import Quality
from gridrought.records.cleaning import Cleaner
from gridrought.records.inputs import Data, as_xarray, public
from gridrought.records.missing import without_codes
from gridrought.records.options import check_count, check_number
from gridrought.records.provenance import provenance
from gridrought.records.quality import (
    MEANINGS,
    PARTIAL,
    SUFFIX,
    SUSPECT,
    flag_names,
    is_rejected,
    quality_attrs,
    quality_of,
)
from gridrought.records.record import Record, read_variable
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import read_time, time_dim
from gridrought.records.units import find_conversion
from gridrought.records.variables import VARIABLES
from gridrought.spatial.remap import is_class, is_weather
from gridrought.spatial.stations import at_stations

_MOST_NEIGHBOURS = 50


@dataclass(frozen=True)
class _Options:
    """The options of `quality_control`."""

    max_gap: int
    fill: str
    outliers: str
    z: float
    by_month: bool
    neighbours: int
    use_filled: bool

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in vars(self).items())


@public("data", several="products")
def quality_control(
    data: Data,
    *,
    max_gap: int = 2,
    fill: str = "seasonal",
    outliers: str = "flag",
    z: float = 3.0,
    by_month: bool = True,
    neighbours: int = 8,
    products: Mapping[str, Data] | None = None,
    use_filled: bool = False,
) -> xr.Dataset:
    """Flag wrong readings and outliers, and fill short gaps. No other function does this unasked.

    Monthly gauges are checked against their neighbours, and any products, for false zeros, slipped
    decimal points and repeated months. Indices and merges take those, and filled values, as gaps.

    Parameters
    ----------
    data : DataArray or Dataset
        Any variables over time, anomalies included, at gauges or on a grid.
    max_gap : int
        The longest gap to fill, in time steps; 0 fills none. The ends of a record stay missing.
    fill : str
        "seasonal": the month's mean, plus as much of the neighbouring anomalies as usually
        persists. "linear": a straight line between the neighbours.
    outliers : str
        "flag" or "remove" outliers and wrong readings. Removing deletes real extremes too.
    z : float
        The standard deviations from the mean that make an outlier.
    by_month : bool
        Compare a value with its own calendar month, not with the whole record.
    neighbours : int
        How many of the nearest gauges a reading is compared with, from 3 to 50. With 0, gauges are
        checked only if there are products.
    products : dict of DataArray or Dataset, optional
        Gridded products of the same variables, under names of your choice, to compare with too.
    use_filled : bool
        Let indices and merges use the filled values. Being near normal, those can hide a drought.

    Returns
    -------
    Dataset
        Each variable in its own units and steps. Its coordinate `<name>_quality` flags every value
        as kept, filled, outlier, confirmed (an outlier that neighbours or products saw too),
        false_zero, slipped_decimal, repeated, contradicted, removed or missing. A month that a
        reader made from some of its days stays partial.

    Examples
    --------
    >>> import gridrought as gd, pandas as pd, xarray as xr
    >>> time = pd.date_range("2000-01", periods=4, freq="MS")
    >>> rain = xr.DataArray([10, float("nan"), 30, 5], {"time": time}, name="pr")
    >>> checked = gd.quality_control(rain, fill="linear")
    >>> checked.pr.values, checked.pr_quality.values
    (array([10., 20., 30.,  5.]), array([0, 1, 0, 0], dtype=int8))
    """
    options = _Options(
        check_count("max_gap", max_gap, 0),
        choose("fill", fill, ["seasonal", "linear"]),
        choose("outliers", outliers, ["flag", "remove"]),
        z if z == np.inf else check_number("z", z, 0.001),
        bool(by_month),
        check_count("neighbours", neighbours, 3, _MOST_NEIGHBOURS) if neighbours else 0,
        bool(use_filled),
    )
    data = _on_every_step(data)
    dim = time_dim(data)
    names = [name for name, array in data.items() if dim in array.dims and not is_class(array)]
    names = names or [name for name, array in data.items() if array.dtype.kind in "iu"]
    if not names:
        raise InputError("The data have no numbers that vary in time.")
    if not isinstance(products, Mapping | None):
        raise InputError("The products are not named. Give them as {'era5': first, 'cru': second}.")
    references = _by_variable(products or {}, names)
    for name in names:
        record = read_variable(_as_observed(data[name]))
        verdicts = _verdicts(record, references[name], options.neighbours)
        values, flags = _checked(record, verdicts, options)
        if (before := quality_of(data[name])) is not None:  # what only the reader could know
            stands = (before == PARTIAL) & (flags == Quality.KEPT)
            stands |= is_rejected(before) & (flags == Quality.MISSING)
            flags = flags.where(~stands, before).astype(np.int8)
        data = data.assign({name: values}).assign_coords({f"{name}{SUFFIX}": flags})
    return data


def quality_report(data: Data, checked: xr.Dataset) -> pd.DataFrame:
    """List what `gd.quality_control` filled, flagged or removed.

    Parameters
    ----------
    data : DataArray or Dataset
        What was given to `gd.quality_control`.
    checked : Dataset
        What it returned, or a part of that.

    Returns
    -------
    DataFrame
        A row for each such value: its time and place, `variable`, the flag as `action`, and the
        value `before` and `after`, in the variable's own units.

    Examples
    --------
    >>> import gridrought as gd, pandas as pd, xarray as xr
    >>> time = pd.date_range("2000-01", periods=4, freq="MS")
    >>> rain = xr.DataArray([10, float("nan"), 30, 5], {"time": time}, name="pr")
    >>> from gridrought.io.quality import quality_report
    >>> quality_report(rain, gd.quality_control(rain, fill="linear"))
            time variable  action  before  after
    0 2000-02-01       pr  filled     NaN   20.0
    """
    if not isinstance(checked, xr.Dataset) or not flag_names(checked):
        raise InputError("`checked` has no flags. Give the Dataset from gd.quality_control second.")
    tables, data = [], _on_every_step(as_xarray(data))
    for name in [str(flags).removesuffix(SUFFIX) for flags in flag_names(checked)]:
        flags = checked[name + SUFFIX].compute()
        at = np.nonzero(~np.isin(flags.values, [Quality.KEPT, Quality.MISSING, PARTIAL]))
        rows = {dim: xr.Variable("row", i) for dim, i in zip(flags.dims, at, strict=True)}
        before = data[name] if name in data else next(iter(data.values()))
        before = before.sel({dim: flags[dim].values for dim in before.dims if dim not in rows})
        before = xr.align(before, flags, join="right", copy=False)[0]
        table = {str(dim): flags[dim].values[row.values] for dim, row in rows.items()}
        table |= {
            "variable": name,
            "action": np.array(MEANINGS)[flags.values[at]],
            "before": before.isel(rows).values,
            "after": checked[name].isel(rows).values,
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def _on_every_step(data: Data) -> xr.Dataset:
    """In time order, with a missing value for each absent step."""
    if not isinstance(data, xr.Dataset):
        data = read_time(data)[0].to_dataset(name=data.name or "value")
    dim = time_dim(data)
    order, axis = read_time(xr.DataArray(np.arange(data.sizes[dim]), {dim: data[dim].variable}))
    steps, position = axis.locate()
    if (np.diff(order.values) < 0).any():
        data = data.isel({dim: order.values})
    data = data.assign_coords({dim: order[dim].variable})
    if len(steps) > len(position):
        stamps = steps.stamps(axis.stamps)
        stamps[position] = axis.stamps
        data = data.reindex({dim: stamps})
    return data


def _as_observed(array: xr.DataArray) -> xr.DataArray:
    """Without what an earlier quality control filled in or flagged: all is judged afresh."""
    flags, array = quality_of(array), array.drop_vars(flag_names(array))
    if flags is None:
        return array
    return array.where((flags != Quality.FILLED) & (flags != Quality.FILLED_FOR_USE))


def _by_variable(
    products: Mapping[str, Data], names: list[Hashable]
) -> dict[Hashable, list[xr.DataArray]]:
    found: dict[Hashable, list[xr.DataArray]] = {name: [] for name in names}
    for label, product in products.items():
        if isinstance(product, xr.DataArray):
            is_unnamed = len(names) == 1 and product.name not in VARIABLES
            product = product.to_dataset(name=names[0] if is_unnamed else product.name or "value")
        shared = [name for name in names if isinstance(product, xr.Dataset) and name in product]
        if not shared:
            raise InputError(
                f"Product {label!r} holds none of the variables to check: {listed(names)}. Give a "
                "DataArray or Dataset with one of those names."
            )
        for name in shared:
            found[name].append(product[name])
    return found


def _is_amount(array: xr.DataArray, values: np.ndarray) -> bool:
    """Whether zero is the bottom of the scale, as for rain and not for its anomalies."""
    known = VARIABLES.get(str(array.name))
    is_state = (known and not known.is_total) or find_conversion(
        str(array.attrs.get("units")), "tas"
    )
    return not is_state and (values < 0).sum() <= 0.01 * np.isfinite(values).sum()


def _unit_ratio(product: xr.DataArray, array: xr.DataArray) -> float:
    """Bringing a product to a gauge's level mends an offset, but not degF against degC."""
    if array.name not in VARIABLES:
        return 1
    stated = (str(data.attrs.get("units")) for data in (product, array))
    theirs, ours = (find_conversion(units, array.name) for units in stated)
    return theirs.factor / ours.factor if theirs and ours else 1


def _at_gauges(product: xr.DataArray, places: xr.Dataset, steps: Steps) -> np.ndarray:
    """A product as (gauges, steps), in its own units."""
    record = read_variable(at_stations(product, places), steps.freq)
    if others := set(record.data.dims) - {"gauge", record.dim}:
        raise InputError(f"A product also varies along {listed(others)}. Select one series of it.")
    (rows,) = (cleaner.source for cleaner in record.cleaners_on(steps).values())
    if (rows < 0).all():
        raise InputError(
            f"A product runs from {record.steps.label(0)} to {record.steps.label(-1)}, and the "
            f"gauges from {steps.label(0)} to {steps.label(-1)}. Give one that overlaps them."
        )
    values = without_codes(record.data).transpose("gauge", record.dim).values
    return np.where(rows >= 0, values[:, rows], np.nan)


def _verdicts(record: Record, products: list[xr.DataArray], neighbours: int) -> xr.DataArray | None:
    """What `judge_readings` finds, if these are monthly series at gauges."""
    array, steps = record.data, record.steps
    are_gauges = array.ndim <= 2 and steps.freq == "month"
    places = find_lat_lon(array) if are_gauges else None
    if products and places is None:
        raise InputError(
            "Only monthly series at gauges with positions can be checked against products. Read "
            "the gauges with locations=, and by month."
        )
    # Weather is shared with the neighbours. A river or a well may run dry by itself.
    if not (products or (are_gauges and neighbours and is_weather(array))):
        return None
    if places and not any(place.ndim for place in places):  # members of an ensemble, or one gauge
        neighbours = 0
    layout = array.variable.transpose(..., record.dim)
    with uncounted():  # the codes are counted when each series is filled
        values = without_codes(array).variable.transpose(*layout.dims).values
    values = values.reshape(-1, len(steps)).astype(np.float64)
    lat, lon = (np.broadcast_to(x, len(values)).astype(float) for x in places or (np.nan, np.nan))
    gauges = xr.Dataset(coords={"lat": ("gauge", lat), "lon": ("gauge", lon)})
    gauges = gauges.assign_coords(gauge=array[layout.dims[0]].values if array.ndim == 2 else [0])
    series = [_at_gauges(one, gauges, steps) * _unit_ratio(one, array) for one in products]
    sampled = np.reshape(series, (-1, *values.shape))
    positions, is_amount = unit_vectors(lat, lon), _is_amount(array, values)
    found = judge_readings(values, positions, sampled, neighbours=neighbours, is_amount=is_amount)
    return xr.DataArray(found.reshape(layout.shape), dims=layout.dims)


def _checked(
    record: Record, verdicts: xr.DataArray | None, options: _Options
) -> tuple[xr.Variable, xr.Variable]:
    """A variable's values and flags."""
    array, steps = record.data, {record.dim: len(record.steps)}
    name = str(array.name)
    outputs = {
        "values": Output(steps, np.result_type(array.dtype, np.float32)),
        "is_changed": Output({}, np.int8, 0),
        "flags": Output(steps, np.int8, Quality.MISSING, quality_attrs(name)),
    }
    inputs = {name: array} | ({} if verdicts is None else {name + SUFFIX: verdicts})
    compute = functools.partial(_check_tiles, record.cleaner, record.steps.month - 1, options)
    result = map_cells(compute, inputs, outputs, core=[record.dim])
    values, flags = result["values"].variable, result["flags"].variable
    # What is filled or removed depends on the whole record. A lazy result cannot tell if any is.
    may_change = options.max_gap > 0 or options.outliers == "remove"
    is_changed = may_change and (flags.chunks or result["is_changed"].any())
    origin = provenance(array, fitted=record.steps.last_day(-1) if is_changed else None)
    own = {"ancillary_variables": name + SUFFIX, "quality_control": str(options)}
    values.attrs = array.attrs | own | origin
    values.attrs["source"] = array.attrs.get("source", origin["source"])  # whose readings they are
    return values, flags


def _check_tiles(cleaner: Cleaner, month: np.ndarray, options: _Options, raw: Tiles) -> Tiles:
    readings, *judged = raw.values()
    values, verdicts = cleaner(readings), judged[0] if judged else np.zeros((1, 1, 1))
    wrong = np.nonzero(np.isin(verdicts, SUSPECT))
    as_given, values[wrong] = values[wrong], np.nan  # they must shape no mean and no fill
    flags = np.empty(values.shape, np.int8)
    normal = np.empty((len(values), 12, values.shape[-1]))
    season = month if options.by_month else np.zeros_like(month)
    quality.mark_outliers(values, season, float(options.z), normal, flags)
    flags[wrong] = verdicts[wrong]
    if options.outliers == "remove":
        values[flags == Quality.OUTLIER] = np.nan
        flags[flags == Quality.OUTLIER] = Quality.REMOVED
    elif judged:
        flags[(flags == Quality.OUTLIER) & (verdicts == Quality.CONFIRMED)] = Quality.CONFIRMED
    if options.outliers == "remove" or not options.by_month:  # the means of what is left
        quality.mark_outliers(values, month, np.inf, normal, np.empty_like(flags))
    quality.fill_gaps(values, month, normal, options.max_gap, options.fill == "linear", flags)
    is_changed = (flags == Quality.FILLED.value).any(axis=1) | (options.outliers == "remove")
    if options.use_filled:
        flags[flags == Quality.FILLED] = Quality.FILLED_FOR_USE
    if options.outliers == "flag":
        values[wrong] = as_given
    return {"values": values, "flags": flags, "is_changed": is_changed}
