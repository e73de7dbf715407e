"""A merge's fit as variables of a Dataset, and the merge of further steps from them.

Nothing here depends on other steps than the one being merged, so a new month changes no old one.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import fields, replace

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output
from gridrought.cube.grid import Grid, find_lat_lon, grid_of
from gridrought.cube.tally import count
from gridrought.errors import InputError, listed
from gridrought.merging.anomalies import AnomalyScaling
from gridrought.merging.blend import Blend, Collocation
from gridrought.merging.cells import at_cells, cell_places, normals_of
from gridrought.merging.interpolation import Tuning
from gridrought.merging.method import MergeMethod
from gridrought.merging.network import (
    GaugeReadings,
    GivenGauges,
    Network,
    Screening,
    without_lone_outliers,
)
from gridrought.merging.pairing import as_stations, cells_of, products_at, readings_of
from gridrought.merging.places import Places, as_series, as_tiles
from gridrought.merging.products import Products, read_products
from gridrought.merging.selection import ProductSelection
from gridrought.records.inputs import Data
from gridrought.records.provenance import provenance
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import time_dim

FORMAT_VERSION = 1
VERSION_ATTR = "gridrought_merge_version"

_CLIMATE = ("statistic", "season")
# What may be fitted at a place: its dimensions, type and meaning. Rain's climate is of its root.
_FITTED = {
    "product_climate": (("product", *_CLIMATE), "float64", "Each product's mean and spread"),
    "climate": (_CLIMATE, "float32", "Mean and spread"),
    "product_normal": (("product", "statistic", "month"), "float32", "To check new steps by"),
    "noise": ((), "float32", "One minus the correlation between the products"),
    "gain": ((), "float32", "Factor that restores the variance of the anomalies"),
    "merit": (("product",), "float32", "Weight by triple collocation, before it is made a share"),
    "cost": (("product", "season"), "float32", "Each product's error at the gauges"),
    "rule": (("season",), "int32", "Bit of the rule behind `cost`"),
    "cell_zone": ((), "int32", "Zone from 0, or -1 for none"),
    "weight": (("product",), "float32", "Each product's share in the anomalies"),
}
_BY_METHOD = {
    Blend: ("product_climate", "climate", "noise", "gain"),
    Collocation: ("product_climate", "climate", "noise", "merit"),
    ProductSelection: ("cost", "rule", "cell_zone"),
}
_AT_GAUGES = ("product_climate", "climate", "noise", "weight")
_YEARS_FOR_NORMALS = 5
_MOVED_DEGREES = 0.05  # about 5 km, which is more than rounding


def cell_outputs(names: tuple[str, ...], products: int, seasons: int) -> dict[str, Output]:
    sizes, outputs = {"product": products, "statistic": 2, "season": seasons, "month": 12}, {}
    for name in names:
        dims, dtype, meaning = _FITTED[name]
        fill = -1 if dtype == "int32" else np.nan
        outputs[name] = Output(
            {dim: sizes[dim] for dim in dims}, dtype, fill, {"long_name": meaning}
        )
    return outputs


def fitted_outputs(model: MergeMethod, products: int) -> dict[str, Output]:
    """What `model` fits in each cell."""
    seasons = model.scaling.seasons if isinstance(model, Blend | Collocation) else 12
    return cell_outputs((*_BY_METHOD[type(model)], "product_normal"), products, seasons)


def normal_months(steps: Steps, is_used: np.ndarray) -> np.ndarray:
    """The month from 0 of each used step, and else -1. Too few to judge by count as none."""
    is_enough = is_used.sum() >= _YEARS_FOR_NORMALS * steps.per_year
    return np.where(is_used & is_enough, steps.month - 1, -1)


def _names_of(points: Grid) -> np.ndarray:
    return points.wrap(np.zeros(points.size), "names")[points.dims[0]].values.astype(str)


def gauge_variables(model: MergeMethod, network: Network, stations: GivenGauges) -> xr.Dataset:
    """What was fitted at the gauges: all that were given, and along `site` those in use."""
    names, screening = _names_of(stations.points), stations.screening
    if len(set(names)) < len(names):
        raise InputError("A saved merge knows its gauges by name. Give each a name of its own.")
    variables: dict[str, tuple] = {
        "gauge_position": (("gauge", "axis"), np.column_stack(stations.points.flat())),
        "site_zone": ("site", network.places.zone.astype(np.int32)),
    }
    for name, values in vars(screening).items():
        variables[f"gauge_{name}"] = ("gauge", "product")[: values.ndim], values
    if isinstance(model, Blend):
        variables["kriging"] = "kriging_parameter", model.tuning.numbers
        for name in _AT_GAUGES:
            dims, _, meaning = _FITTED[name]
            variables[f"site_{name}"] = (
                ("site", *dims),
                model.at_gauges[name],
                {"long_name": meaning},
            )
    readings, steps, is_fitted = stations.readings, network.steps, network.scaling.is_fitted
    normals = normals_of(as_tiles(readings.values), normal_months(steps, is_fitted))
    normals = as_series(normals, len(names))
    years = np.isfinite(readings.values[:, is_fitted]).sum(axis=1) / steps.per_year
    normals[(years < _YEARS_FOR_NORMALS) | (screening.status != "used")] = np.nan
    variables["gauge_normal"] = ("gauge", "statistic", "month"), normals
    return xr.Dataset(variables, {"gauge": names})


def saved_attrs(products: Products) -> dict[str, object]:
    names = json.dumps(list(products.records), ensure_ascii=False)
    own = {"variable": products.variable, "max_missing": products.max_missing}
    days = [one.source_days for one in products.records.values()]
    return {VERSION_ATTR: FORMAT_VERSION, "product_names": names, "product_days": days} | own


def product_names(params: xr.Dataset) -> list[str]:
    """The products of a saved merge, in the order of their bits. Anything else is refused."""
    version = params.attrs.get(VERSION_ATTR) if isinstance(params, xr.Dataset) else None
    if version is None:
        raise InputError(
            "This is not a saved merge, or its attributes were dropped. Pass what merge_products "
            "returned with with_parameters=True, or the .nc or .zarr that it was written to."
        )
    if version > FORMAT_VERSION:
        raise InputError(
            f"The merge has format version {version}; this gridrought reads up to "
            f"{FORMAT_VERSION}. Upgrade it."
        )
    return json.loads(params.attrs["product_names"])


def _stored(params: xr.Dataset, name: str) -> xr.DataArray:
    if name not in params:
        raise InputError(f"The saved merge lacks {name!r}. Pass all that merge_products returned.")
    return params[name]


def _refuse_lone_rows(products: Products, names: list[str], params: xr.Dataset) -> None:
    for name, days in zip(names, np.ravel(params.attrs["product_days"]), strict=True):
        if name in products.records and np.isnan(products.records[name].source_days):
            products.steps.refuse_lone_date(f"Product {name!r}", "one date", days)


def saved_products(
    products: Mapping[str, Data], params: xr.Dataset, ended: Collection[str] = ()
) -> tuple[Products, Data]:
    """`products` on the grid of a saved merge and in its order; and a cube that has that grid.

    Those that have `ended` are not missed.
    """
    names, attrs = product_names(params), params.attrs
    read = read_products(products, None, attrs["variable"], attrs["freq"], attrs["max_missing"])
    if unknown := [name for name in read.records if name not in names]:
        raise InputError(
            f"The merge was fitted to {listed(names)}, and not to {listed(unknown)}. Use those "
            "names, or fit a new merge."
        )
    _refuse_lone_rows(read, names, params)
    one = _stored(params, "noise" if attrs["method"] == "blend" else "cell_zone")
    read, like = read.on_one_grid(one)
    absent = [name for name in names if name not in (*read.records, *ended)]
    count(len(absent), f"Products of the merge that were not given ({listed(absent)}): {{n}}.")
    stand_in = next(iter(read.records.values())).emptied()
    return replace(read, records={name: read.records.get(name, stand_in) for name in names}), like


def saved_readings(
    gauges: Data | None, products: Products, params: xr.Dataset
) -> GaugeReadings | None:
    """With a row for each gauge of the saved merge, if it has any."""
    if ("gauge" in params.dims) != (gauges is not None):
        fix = "with gauges. Give their readings" if gauges is None else "without gauges. Give none"
        raise InputError(f"The merge was fitted {fix}, or fit a new merge.")
    if gauges is None:
        return None
    array = as_stations(gauges, products.variable)
    if not array.attrs.get("units"):
        array = array.assign_attrs(units=params.attrs.get("gauge_units"))
    dim = max(set(array.dims) - {time_dim(array)}, key=array.sizes.__getitem__)
    own, saved = (one.to_index().astype(str) for one in (array[dim], params["gauge"]))
    rows = own.get_indexer(saved) if own.is_unique else np.array([-1])
    if (rows < 0).all():
        raise InputError(
            f"The gauges pair with those of the merge by name, each once. These are {listed(own)}, "
            f"and the merge has {listed(saved)}."
        )
    new = own.difference(saved)
    count(
        len(new),
        f"Gauges that are new since the merge was fitted are not used ({listed(new)}): {{n}}. "
        "Their bias is unknown: fit a new merge when they have some years of readings.",
    )
    if places := find_lat_lon(array):
        now = np.column_stack([np.broadcast_to(part, len(own)) for part in places])[rows]
        gap = abs((now - params["gauge_position"].values + 180) % 360 - 180)
        if (has_moved := (rows >= 0) & (gap > _MOVED_DEGREES).any(axis=1)).any():
            raise InputError(
                f"The gauges {listed(saved[has_moved])} are not where the merge has them. If they "
                "are other gauges, rename them; if their positions were wrong, fit a new merge."
            )
    return readings_of(array, products, dim).take(rows, axis=0)


def _saved_network(
    readings: GaugeReadings,
    products: Products,
    params: xr.Dataset,
    scaling: AnomalyScaling,
    like: Data,
) -> Network:
    own = (_stored(params, f"gauge_{field.name}").values for field in fields(Screening))
    screening = Screening(*own)
    lat, lon = _stored(params, "gauge_position").values.T
    places = {"gauge": params["gauge"].values, "lat": ("gauge", lat), "lon": ("gauge", lon)}
    points = grid_of(xr.Dataset(coords=places))
    observed, is_outlier = readings.values, readings.is_outlier
    estimates, _ = products_at(products, points, is_counted=False)
    where = Places.at(lat, lon, cells_of(grid_of(like), points), np.nan)
    network = Network(products.variable, products.steps, scaling, where, observed, estimates)
    network = screening.apply(without_lone_outliers(network, is_outlier, screening.level))
    if np.isnan(network.observed).all():
        count(1, "No gauge has a reading in these steps, so the products alone are merged.")
    return network.in_zones(_stored(params, "site_zone").values)


def merge_again(
    products: Products,
    like: Data,
    readings: GaugeReadings | None,
    params: xr.Dataset,
    origins: list[Data],
) -> xr.Dataset:
    """The steps of `products`, merged by the fit in `params`."""
    attrs = params.attrs
    scaling = AnomalyScaling.of_saved(products.variable, products.steps, params.sizes["season"])
    model: MergeMethod = Collocation(products.variable, scaling)
    if readings is not None:
        network = _saved_network(readings, products, params, scaling, like)
        if attrs["method"] == "blend":
            at_gauges = {name: _stored(params, f"site_{name}").values for name in _AT_GAUGES}
            tuning = Tuning.of(_stored(params, "kriging").values, len(network.places))
            model = Blend(network, at_gauges, tuning)
        else:
            rule = {name: attrs[name] for name in ("reach", "radius", "criterion")}
            model = ProductSelection(network, attrs["method"], **rule)
    fitted = {name: _stored(params, name) for name in _BY_METHOD[type(model)]}
    result = at_cells(model, products, like, cell_places(like), {}, fitted=fitted)
    origin = provenance(*origins, params)
    own = {"merge_method": attrs["method"], "merge_calibration": attrs["calibration"]}
    result[products.variable].attrs |= own | origin
    about = {name: attrs[name] for name in ("method", "products", "calibration", "freq")}
    return result.assign_attrs(about | origin)
