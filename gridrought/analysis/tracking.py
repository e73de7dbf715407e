"""Droughts followed through space and time."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.analysis.patches import (
    Patches,
    PatchFinder,
    find_all,
    label_all,
    neighbour_order,
    stacked_maps,
)
from gridrought.analysis.results import record_attrs, row_coords, table_columns, with_provenance
from gridrought.analysis.runs import shortest_event
from gridrought.analysis.series import OwnSteps, read_series
from gridrought.analysis.thresholds import (
    as_stored,
    class_column,
    drought_threshold,
    dry_sign,
    known_scheme,
)
from gridrought.cube.grid import EARTH_RADIUS_KM, Grid, crs_name, degrees_of, grid_of, unit_vectors
from gridrought.cube.progress import shows_progress
from gridrought.errors import InputError
from gridrought.indices.classes import Scheme, SchemeLike, Screen
from gridrought.kernels.extent import PATCH_FIELDS
from gridrought.records.inputs import Data, public, variables_over_time
from gridrought.records.options import check_number, plain
from gridrought.records.provenance import provenance
from gridrought.records.record import Record

_AREA_SHARE, _AREA_CAP = 0.01, 100_000.0  # of the default smallest patch; km2
_XYZ = ["x", "y", "z"]
_NORTH, _EAST = "degrees_north", "degrees_east"


def _finder(
    record: Record, grid: Grid, scheme: Scheme | None, level: float, min_area: float
) -> PatchFinder:
    sign = dry_sign(scheme)
    cells = np.column_stack([grid.areas().ravel(), unit_vectors(*grid.flat())])
    wraps = grid.kind == "rectilinear" and grid.axes[1].periodic
    level = sign * as_stored(level, record.data)
    rule = sign, level, min_area, grid.shape[1], bool(wraps)
    return PatchFinder(cells, rule, Screen.of(record.data, scheme))


def _grouped(patches: Patches, follows: np.ndarray, min_overlap: float) -> pd.DataFrame:
    """The patches, each with its `map` and the number of the `group` to which overlaps tie it."""
    from scipy import sparse

    table = pd.DataFrame(patches.fields, columns=list(PATCH_FIELDS))
    table["map"] = np.repeat(np.arange(len(patches.counts)), np.maximum(patches.counts, 0))
    area, pairs = table["area"].to_numpy(), tuple(patches.overlaps[:, :2].T.astype(np.intp))
    shared = sparse.csr_array((patches.overlaps[:, 2], pairs), (len(area),) * 2).tocoo()  # summed
    earlier, later = shared.coords
    enough = shared.data >= (min_overlap - 1e-9) * np.minimum(area[earlier], area[later])
    kept = enough & follows[table["map"].to_numpy()[later]]
    links = sparse.coo_array((np.ones(kept.sum()), (earlier[kept], later[kept])), (len(area),) * 2)
    # Groups are numbered in the order of their first patch, and so of their start.
    table["group"] = sparse.csgraph.connected_components(links, directed=False)[1]
    return table


def _position(vectors: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    lat, lon = degrees_of(vectors)
    west = 0 if grid.lon.max() > 180 else -180
    return lat, (lon - west) % 360 + west


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return EARTH_RADIUS_KM * np.arctan2(np.linalg.norm(np.cross(a, b), axis=1), (a * b).sum(axis=1))


def _tables(
    path: pd.DataFrame, record: Record, grid: Grid, sign: float, is_cut: tuple[np.ndarray, ...]
) -> dict[str, Any]:
    """The tables of events and of their paths, from a row for each event and map.

    `is_cut` says for each map whether a gap or an end of the record lies before it, and after it.
    """
    stamps, step = record.data[record.dim].values, OwnSteps.of(record).units
    units = record.data.attrs.get("units") or "1"
    vectors, events = path[_XYZ].to_numpy(), path.groupby("event")
    first, last = events["map"].min().to_numpy(), events["map"].max().to_numpy()
    moved = _distance(np.roll(vectors, 1, axis=0), vectors) * (path["event"].diff() == 0)
    total, duration = events[["area", "deficit", *_XYZ]].sum(), (last - first + 1).astype(np.int32)
    lat, lon = _position(total[_XYZ].to_numpy(), grid)
    net = _distance(events[_XYZ].first().to_numpy(), events[_XYZ].last().to_numpy())
    table = {
        "start": (stamps[first % len(stamps)], "First step", None),
        "end": (stamps[last % len(stamps)], "Last step", None),
        "duration": (duration, "Steps from start to end", step),
        "max_area": (events["area"].max(), "Largest area at one step", "km2"),
        "mean_area": (total["area"] / duration, "Mean area", "km2"),
        "severity": (
            total["deficit"],
            "Sum of area times distance beyond threshold",
            f"km2 {step}" if units == "1" else f"{units} km2 {step}",
        ),
        "intensity": (total["deficit"] / total["area"], "Mean distance beyond threshold", units),
        "peak": ((sign * events["peak"].min()).astype(record.data.dtype), "Driest value", units),
        "center_lat": (lat, "Latitude of the centre over all steps", _NORTH),
        "center_lon": (lon, "Longitude of the centre over all steps", _EAST),
        "distance": (moved.groupby(path["event"]).sum(), "Length of the centre's path", "km"),
        "displacement": (net, "From the first centre to the last", "km"),
        "cut_start": (is_cut[0][first], "May have begun in a gap or before the record", None),
        "cut_end": (is_cut[1][last], "May have gone on in a gap or after the record", None),
    }
    lat, lon = _position(vectors, grid)
    points = {
        "path_event": (path["event"].astype(np.int32), "Event to which the point belongs", None),
        "path_time": (stamps[path["map"].to_numpy() % len(stamps)], "Step", None),
        "path_lat": (lat, "Latitude of the event's centre", _NORTH),
        "path_lon": (lon, "Longitude of the event's centre", _EAST),
        "path_area": (path["area"], "Area of the event", "km2"),
        "path_intensity": (path["deficit"] / path["area"], "Mean distance beyond threshold", units),
    }
    return table_columns("event", table) | table_columns("point", points)


def _paths(table: pd.DataFrame, shortest: np.ndarray) -> tuple[np.ndarray, pd.DataFrame]:
    """Each patch's event, from 1, or 0 if that is too short; and a row per event and map."""
    maps = table.groupby("group")["map"]
    is_long_enough = (maps.max() - maps.min() + 1 >= shortest[maps.min().to_numpy()]).to_numpy()
    numbers = (np.cumsum(is_long_enough) * is_long_enough)[table["group"].to_numpy()]
    sums = dict.fromkeys(PATCH_FIELDS, "sum") | {"peak": "min"}
    return numbers, table.assign(event=numbers)[numbers > 0].groupby(["event", "map"]).agg(sums)


def _numbered_together(results: dict[str, xr.Dataset]) -> xr.Dataset:
    """The events of several indices in one pair of tables, with a `label_<name>` for each."""
    events, points, labels, before = [], [], {}, 0
    for name, own in results.items():
        if "label" in own:
            labels[f"label_{name}"] = own["label"].where(own["label"] == 0, own["label"] + before)
        table = own[[key for key, column in own.items() if column.dims == ("event",)]]
        variable = "event", np.full(own.sizes["event"], name)
        events.append(table.assign_coords(event=own["event"] + before, variable=variable))
        path = own[[key for key, column in own.items() if column.dims == ("point",)]]
        points.append(path.assign(path_event=path["path_event"] + before))
        before += own.sizes["event"]
    joined = xr.concat(events, "event", combine_attrs="drop_conflicts")
    joined = joined.assign(xr.concat(points, "point", combine_attrs="drop_conflicts"))
    return joined.assign(labels).assign_attrs(provenance(*results.values()))


@public("index")
@shows_progress
def track_events(
    index: Data,
    *,
    threshold: float | None = None,
    min_duration: int | None = None,
    min_area: float | None = None,
    min_overlap: float = 0.0,
    scheme: SchemeLike | None = None,
    labels: bool = False,
) -> xr.Dataset:
    """Follow each drought through space and time, on a grid. Computed at the call.

    Dry cells that touch form a patch, and patches that overlap in consecutive steps belong to one
    event, also when they split or merge.

    Parameters
    ----------
    index : DataArray or Dataset
        An index on a grid, or any other variable with a `threshold`.
    threshold : float, optional
        Where drought begins. By default that of the index's scheme: -1 for SPI, 0.4 for VHI.
    min_duration : int, optional
        In steps of the data. By default one window of the index, from three steps up to three
        months.
    min_area : float, optional
        Smaller patches, in km2, are ignored. By default 1 % of the grid, at most 100,000 km2.
    min_overlap : float
        The share of the smaller of two patches that must overlap. By default any overlap will do.
    labels : bool
        Add `label`, shaped like the index: the event that a cell is in, or 0. Lazy for Dask input.

    Returns
    -------
    Dataset
        Along `event`, numbered from 1: `start`, `end`, `duration`, `max_area`, `mean_area`,
        `severity`, `intensity`, `peak`, `drought_class`, `center_lat`, `center_lon`, `distance`,
        `displacement`, `cut_start` and `cut_end`. Along `point`, the paths: `path_event`,
        `path_time`, `path_lat`, `path_lon`, `path_area` and `path_intensity`.

    References
    ----------
    Andreadis et al. (2005), Journal of Hydrometeorology 6, 985-1001; Lloyd-Hughes (2012).

    Examples
    --------
    >>> import gridrought as gd
    >>> events = gd.track_events(gd.spi(gd.sample().pr, scale=3))
    >>> worst = int(events.severity.idxmax())
    >>> path = events.isel(point=events.path_event == worst)
    >>> path.sizes["point"] == int(events.duration.sel(event=worst))
    True
    """
    names = variables_over_time(index) if isinstance(index, xr.Dataset) else []
    if len(names) > 1:
        options: dict[str, Any] = {"threshold": threshold, "scheme": scheme, "labels": labels}
        options |= {"min_duration": min_duration, "min_area": min_area, "min_overlap": min_overlap}
        return _numbered_together({str(n): track_events(index[n], **options) for n in names})
    record = read_series(index)
    record.reserve(["event", "point"])
    classes, grid = known_scheme(record.data, scheme), grid_of(record.data)
    if len(grid.dims) < 2:
        raise InputError(
            "Tracking needs a grid, not stations or one series. Use gd.drought_events."
        )
    sign, level = dry_sign(classes), drought_threshold(record.data, classes, threshold)
    own = OwnSteps.of(record)
    shortest = shortest_event(record.data, own, min_duration)
    check_number("min_overlap", min_overlap, 0, 1)
    min_area = min(_AREA_SHARE * grid.areas().sum(), _AREA_CAP) if min_area is None else min_area
    order = neighbour_order(grid)
    data = record.data.isel(order).transpose(..., record.dim, *grid.dims)
    finder = _finder(record, grid_of(data), classes, level, check_number("min_area", min_area, 0))
    maps = stacked_maps(data.data)
    patches = find_all(finder, maps)
    # Whether each map is the very next step after the map before it.
    follows = np.resize(np.diff(record.position, prepend=-np.inf) == own.stride, len(maps))
    of_each_map = shortest.variable.set_dims({dim: data.sizes[dim] for dim in data.dims[:-2]})
    numbers, path = _paths(_grouped(patches, follows, min_overlap), of_each_map.values.ravel())
    follows &= (patches.counts >= 0) & np.roll(patches.counts >= 0, 1)
    path = path.reset_index()
    variables = _tables(path, record, grid, sign, (~follows, ~np.roll(follows, -1)))
    if classes is not None:
        variables["drought_class"] = class_column(classes, variables["peak"].values)
    series = path.groupby("event")["map"].min().to_numpy() // data.sizes[record.dim]
    coords = row_coords(data, list(data.dims[:-3]), series, "event")
    coords["event"] = xr.Variable("event", np.arange(1, len(series) + 1, dtype=np.int32))
    if labels:
        labelled = label_all(finder, maps, patches, numbers).reshape(data.shape)
        label = xr.DataArray(labelled, data.coords, data.dims, attrs={"long_name": "Event, or 0"})
        label = label.isel({dim: np.argsort(rows) for dim, rows in order.items()})
        variables["label"] = label.transpose(*record.data.dims)
        coords = {f"event_{k}" if k in label.coords and c.ndim else k: c for k, c in coords.items()}
    else:
        coords.pop(crs_name(data), None)
    settings = {"threshold": level, "min_duration": plain(shortest), "min_area": float(min_area)}
    attrs = record_attrs(record) | settings | {"min_overlap": min_overlap, "main_variable": "peak"}
    return with_provenance(xr.Dataset(variables, coords), attrs, data)
