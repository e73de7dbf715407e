"""Scores of products, and of merges of them, against gauges."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from gridrought.analysis.scores import SCORES, scores
from gridrought.cube.progress import shows_progress
from gridrought.errors import InputError, choose, warn
from gridrought.merging import validation
from gridrought.merging.anomalies import AnomalyScaling
from gridrought.merging.network import GivenGauges, Network
from gridrought.merging.pairing import pair, read_elevation
from gridrought.merging.products import read_products
from gridrought.merging.validation import Folds
from gridrought.records.arrays import missing_with
from gridrought.records.inputs import Data, public
from gridrought.records.periods import PeriodLike
from gridrought.records.provenance import provenance
from gridrought.records.variables import VARIABLES
from gridrought.spatial.zones import Zones


@public("gauges", several="products")
@shows_progress
def evaluate_products(
    products: Mapping[str, Data],
    gauges: Data,
    *,
    zones: Zones | None = None,
    merge: str | Sequence[str] = (),
    common: bool = False,
    variable: str | None = None,
    freq: str = "month",
    max_missing: int = 0,
    grid: str | float | Data | None = None,
    elevation: Data | None = None,
    calibration: PeriodLike | None = None,
    folds: Folds = 10,
    reach: str = "auto",
    radius: float = 250.0,
    criterion: str = "mae",
    name_column: str | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Score each product against the gauges, in the cell that holds each gauge.

    Parameters
    ----------
    products : dict of DataArray or Dataset
        Each product under a name of your choice, with units.
    gauges : DataArray or Dataset
        Readings with each station's latitude and longitude, as from `gd.read_gauges`.
    zones : path, polygons or DataArray, optional
        Polygons or a raster of labels, such as aridity zones, or a label for each gauge.
    merge : str or list of str
        Methods of merging to score as well, at gauges left out of them, beside the baselines
        "best_product" and "gauges_alone": any of "blend", "ssp", "smm" and "smt". With these or a
        grid, the products are first put on one grid; else each keeps its own.
    common : bool
        Score only where every product has a value, which makes their ranking fair.
    grid : str, float, DataArray or Dataset, optional
        The grid of the merge: a product's name, a cell size in degrees, or a cube that has it. By
        default the finest product's.
    elevation : DataArray or Dataset, optional
        A map of heights, on any grid, for the blend to follow between gauges.
    calibration : period, optional
        The years, months or dates to which biases, weights and choices are fitted. By default all.
        A reading outside them affects its own step only.
    folds : int, str or list
        How gauges are left out: a number of random folds, "blocks" of neighbours, or a label for
        each gauge.
    reach : str
        How a choice of product reaches the cells: by "zone", or from gauges "nearby". "auto" is by
        zone, but for SMT without zones. The blend needs none.
    radius : float
        How far nearby gauges count, in km.
    criterion : str
        What the best product has least of: "mae" or "rmse".
    variable : str, optional
        Such as "pr", "tas", "pet" or "sm". By default the one that the inputs are named for.
    name_column : str, optional
        The column that names the zones.

    Returns
    -------
    Dataset
        The tables `overall`, `by_station`, `by_month` and, with zones, `by_zone` and
        `by_zone_month`, each along `product` and `score`. `estimate` and `observed` hold the series
        themselves, and `status` says why a gauge is unused.

    References
    ----------
    Kling-Gupta efficiency: Gupta et al. (2009). The scores include those of Taylor (2001).

    Examples
    --------
    >>> import gridrought as gd
    >>> rain = gd.sample().pr
    >>> gauges = gd.at_stations(rain, {"a": (rain.lat[4].item(), rain.lon[20].item())})
    >>> found = gd.evaluate_products({"wet": rain.copy(data=rain + 5), "exact": rain}, gauges)
    >>> found.overall.sel(score="mbe").round().to_series().to_dict()
    {'wet': 5.0, 'exact': 0.0}
    """
    methods = [merge] if isinstance(merge, str) else list(dict.fromkeys(merge))
    methods = [choose("merge", method, validation.METHODS) for method in methods]
    if elevation is not None and "blend" not in methods:
        warn("elevation has no effect: only the blend follows it. Add merge='blend'.")
    rule = validation.SelectionRule(reach, radius, criterion)
    read = read_products(products, gauges, variable, freq, max_missing)
    like = None
    if methods or grid is not None:
        read, like = read.on_one_grid(grid)
    scaling = AnomalyScaling.over(
        read.variable, read.steps, read.fitted_steps(calibration), read.covered
    )
    heights = read_elevation(elevation)
    network, stations = pair(read, gauges, scaling, heights, like, is_only_pass=True)
    zone, zone_names = stations.zones(zones, name_column)
    network = network.in_zones(zone)
    series = dict(zip(read.records, network.estimates, strict=True))
    if methods:
        fold = validation.fold_numbers(folds, network, stations, seed)
        merged = validation.left_out(network, methods, fold, rule)
        if clash := merged.keys() & series.keys():
            raise InputError(f"A product is named {clash.pop()!r}, like a merge. Rename it.")
        series |= merged
    estimates = np.stack(list(series.values()))
    if common:
        estimates = missing_with(estimates, estimates.sum(axis=0))
    kinds = ["circular" if name == validation.CIRCULAR else "left out" for name in series]
    kinds[: len(read.records)] = ["product"] * len(read.records)
    result = _tables(network, estimates, zone_names).merge(
        _at_stations(network, estimates, stations, zone_names, read.stamps)
    )
    result = result.assign_coords(product=list(series), kind=("product", kinds), score=list(SCORES))
    units = VARIABLES[read.variable].units
    about = {"variable": read.variable, "units": units, "freq": freq, "main_variable": "overall"}
    fitted = read.steps.last_day(scaling.fitted[-1]) if methods else None
    origin = provenance(*read.origins(gauges, *products.values()), fitted=fitted)
    return result.assign_attrs(about | origin)


def _table(estimates: np.ndarray, observed: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Scores as (products, [gauges,] scores)."""
    rows = [np.stack(list(scores(one, observed, axis=axis).values()), -1) for one in estimates]
    return np.stack(rows)


def _by_month(estimates: np.ndarray, observed: np.ndarray, month: np.ndarray) -> np.ndarray:
    steps = [month == number for number in range(1, 13)]
    return np.stack([_table(estimates[..., rows], observed[:, rows]) for rows in steps], axis=1)


def _tables(network: Network, estimates: np.ndarray, zone_names: np.ndarray) -> xr.Dataset:
    observed, month = network.observed, network.steps.month
    tables: dict[str, Any] = {
        "overall": (("product", "score"), _table(estimates, observed)),
        "by_month": (("product", "month", "score"), _by_month(estimates, observed, month)),
    }
    coords: dict[str, Any] = {"month": np.arange(1, 13)}
    numbers = np.unique(network.places.zone[network.places.zone >= 0])
    if len(numbers):
        members = [network.places.zone == number for number in numbers]
        parts = [(estimates[:, gauges], observed[gauges]) for gauges in members]
        tables["by_zone"] = ("product", "zone", "score"), np.stack([_table(*p) for p in parts], 1)
        monthly = np.stack([_by_month(*part, month) for part in parts], 1)
        tables["by_zone_month"] = ("product", "zone", "month", "score"), monthly
        coords["zone"] = zone_names[numbers]
    droughts = [validation.drought_scores(network, estimate) for estimate in estimates]
    for name in droughts[0]:
        tables[name] = "product", [found[name] for found in droughts], {"units": "1"}
    return xr.Dataset(tables, coords)


def _at_stations(
    network: Network,
    estimates: np.ndarray,
    stations: GivenGauges,
    zone_names: np.ndarray,
    stamps: np.ndarray,
) -> xr.Dataset:
    """What belongs to each gauge, over the steps from the first reading to the last."""
    reported = np.flatnonzero(~np.isnan(network.observed).all(axis=0))
    steps, attrs = slice(reported[0], reported[-1] + 1), VARIABLES[network.variable].attrs
    variables = {
        "by_station": (("product", "station", "score"), _table(estimates, network.observed, 1)),
        "estimate": (("product", "station", "time"), estimates[..., steps], attrs),
        "observed": (("station", "time"), network.observed[:, steps], attrs),
    }
    coords = {"time": stamps[steps], "station": np.flatnonzero(stations.used)}
    result = xr.Dataset(variables, coords).reindex(station=np.arange(len(stations.used)))
    labels = stations.labels.rename({stations.points.dims[0]: "station"})
    labels = labels.drop_vars(["zone", "kind", "status"], errors="ignore")
    result = result.drop_vars("station").assign_coords(labels.coords).assign(status=labels)
    if len(zone_names):
        zone = np.full(len(stations.used), -1)
        zone[stations.used] = network.places.zone
        result.coords["station_zone"] = "station", np.append(zone_names.astype(str), "")[zone]
    return result.transpose("product", "time", "station", "score")
