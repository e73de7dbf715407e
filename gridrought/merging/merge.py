"""One cube from several products, corrected or chosen by gauges."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy.sparse.csgraph import connected_components

from gridrought.cube.grid import grid_of
from gridrought.cube.progress import shows_progress
from gridrought.errors import InputError, OptionError, choose, listed, warn
from gridrought.merging import saved, validation
from gridrought.merging.anomalies import AnomalyScaling
from gridrought.merging.blend import Collocation
from gridrought.merging.cells import at_cells, cell_places
from gridrought.merging.method import MAX_PRODUCTS, RULES, MergeMethod
from gridrought.merging.network import Network
from gridrought.merging.pairing import pair, read_elevation
from gridrought.merging.products import Products, read_products
from gridrought.merging.recent import RecentReadings
from gridrought.merging.selection import ProductSelection
from gridrought.merging.validation import Folds
from gridrought.records.inputs import Data, pick, public
from gridrought.records.periods import PeriodLike
from gridrought.records.provenance import provenance
from gridrought.records.step_status import preliminary_steps
from gridrought.spatial.zones import Zones


@public("gauges", several="products")
@shows_progress
def merge_products(
    products: Mapping[str, Data],
    gauges: Data | None = None,
    *,
    method: str = "blend",
    grid: str | float | Data | None = None,
    elevation: Data | None = None,
    zones: Zones | None = None,
    calibration: PeriodLike | None = None,
    validate: bool = True,
    folds: Folds = 10,
    reach: str = "auto",
    radius: float = 250.0,
    criterion: str = "mae",
    keep_weights: bool = False,
    with_parameters: bool = False,
    params: xr.Dataset | None = None,
    variable: str | None = None,
    freq: str = "month",
    max_missing: int = 0,
    name_column: str | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Merge products of one variable, on any grids and over any periods, against gauges.

    Parameters
    ----------
    products : dict of DataArray or Dataset
        Each product under a name of your choice, with units.
    gauges : DataArray or Dataset, optional
        Readings with each station's latitude and longitude, as from `gd.read_gauges`. Those that
        `gd.quality_control` filled or found wrong are taken as gaps.
    method : str
        "blend" removes each product's bias, weights them by their errors and adds kriged gauge
        residuals; without gauges it weights three or more by triple collocation. "ssp" takes the
        best single product, "smm" the best for each calendar month, and "smt" at each step the one
        nearest the gauges.
    zones : path, polygons or DataArray, optional
        Polygons or a raster of labels, within each of which a product is chosen. By default the
        whole grid is one.
    validate : bool
        Report the accuracy at gauges that are left out of the merge.
    keep_weights : bool
        Add `weight`, each product's share in the blend's anomalies at each cell.
    with_parameters : bool
        Add all that was fitted, so that the result is a saved merge, to which later steps can be
        added without changing its own.
    params : Dataset, optional
        A saved merge. Its fit and options are applied to the steps of `products`, however few.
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
        The variable and `source`, whose bits name the products and the rule behind each value,
        over time and the grid. The attributes give the accuracy at left-out gauges
        (`left_out_mae`, ...) beside that of the `best_product` and of `gauges_alone`. The products
        are read at the gauges during the call; with Dask, the cube itself is lazy.

    References
    ----------
    SSP, SMM and SMT: Nikdad et al. (2024). Extended triple collocation: McColl et al. (2014).

    Examples
    --------
    >>> import gridrought as gd, xarray as xr
    >>> rain = gd.sample().pr.isel(lat=slice(4), lon=slice(18, 22))
    >>> gauges = rain.isel(lat=xr.Variable("station", [0, 3]), lon=xr.Variable("station", [0, 3]))
    >>> merged = gd.merge_products({"wet": rain.copy(data=rain * 1.5)}, gauges)
    >>> round(float(merged.pr.mean() / rain.mean()), 2)
    1.0
    """
    if params is not None:
        _refuse_options(locals())
        read, like = saved.saved_products(products, params)
        readings = saved.saved_readings(gauges, read, params)
        origins = read.origins(*products.values(), gauges)
        return saved.merge_again(read, like, readings, params, origins)
    choose("method", method, validation.METHODS)
    if keep_weights and method != "blend":
        warn(f"keep_weights has no effect: only the blend has weights, and not {method!r}.")
    if elevation is not None and (method != "blend" or gauges is None):
        warn("elevation has no effect: only a blend with gauges follows it.")
    if zones is not None and method == "blend":
        warn("zones has no effect: only 'ssp', 'smm' and 'smt' choose by zone, and not the blend.")
    rule = validation.SelectionRule(reach, radius, criterion)
    read, like = read_products(products, gauges, variable, freq, max_missing).on_one_grid(grid)
    _check(read, method, gauges is not None)
    is_fitted, heights = read.fitted_steps(calibration), read_elevation(elevation)
    scaling = AnomalyScaling.over(read.variable, read.steps, is_fitted, read.covered)
    first, last = (read.steps.label(step) for step in scaling.fitted[[0, -1]])
    attrs: dict[str, Any] = {"method": method, "products": ", ".join(read.records)}
    attrs |= {"calibration": f"{first}/{last}", "freq": freq}
    informed = scaling.fitted
    model: MergeMethod
    at_gauges = xr.Dataset()
    if gauges is None:
        _refuse_shared_errors(products)
        _refuse_unlinked(read, is_fitted, None)
        network, model = None, Collocation(read.variable, scaling)
        attrs["weighting"] = "triple collocation"
    else:
        network, stations = pair(read, gauges, scaling, heights, like, is_only_pass=False)
        network = network.in_zones(stations.zones(zones, name_column)[0])
        if method == "blend":
            _refuse_unlinked(read, is_fitted, network)
        model = validation.fit(method, network, rule)
        attrs |= {"gauges_given": len(stations.used), "gauges_used": len(network.places)}
        attrs |= {"gauge_units": stations.units} if stations.units else {}
        if with_parameters:
            at_gauges = saved.gauge_variables(model, network, stations)
        if isinstance(model, ProductSelection):
            attrs |= vars(rule) | {"best_product": list(read.records)[model.best]}
            # A choice learns from steps with readings; a blend also fits the products' climate.
            informed = informed[~np.isnan(network.observed[:, informed]).all(axis=0)]
        if validate and len(network.places) >= validation.FEWEST_GAUGES:
            fold = validation.fold_numbers(folds, network, stations, seed)
            series = validation.left_out(network, [method], fold, rule)
            attrs |= {"folds": len(set(fold))} | validation.accuracy(network, method, series)
    places = cell_places(like, network, heights, zones, name_column)
    wanted = saved.fitted_outputs(model, len(read.records)) if with_parameters else {}
    if keep_weights and method == "blend":
        wanted |= saved.cell_outputs(("weight",), len(read.records), scaling.seasons)
    months = [saved.normal_months(read.steps, is_fitted & own) for own in read.covered]
    result = at_cells(
        model,
        read,
        like,
        places,
        wanted,
        normal_months=np.array(months) if with_parameters else None,
    )
    if with_parameters:
        if clash := [dim for dim in at_gauges.dims if dim in grid_of(like).dims]:
            raise InputError(f"A saved merge needs the dimension {clash[0]!r}. Rename the data's.")
        result, attrs = result.merge(at_gauges), attrs | saved.saved_attrs(read)
        latest = RecentReadings(
            read.steps, read.as_readings, None if gauges is None else stations.readings
        )
        arrays = [pick(product, read.variable) for product in products.values()]
        is_preliminary = preliminary_steps(arrays, read.steps)
        latest = latest.on(read.steps[-read.steps.per_year :])
        result = latest.cached_in(result, read.variable, read.steps, is_preliminary)
    inputs = read.origins(*products.values(), gauges)
    origin = provenance(*inputs, fitted=read.steps.last_day(informed[-1]))
    fitted_on = "/".join(read.steps.label(step) for step in informed[[0, -1]])
    result[read.variable].attrs |= {"merge_method": method, "merge_calibration": fitted_on} | origin
    return result.assign_attrs(attrs | origin)


def _refuse_options(given: Mapping[str, object]) -> None:
    """A saved merge brings its own options."""
    stored, changed = getattr(given["params"], "attrs", {}), []
    for name, option in inspect.signature(merge_products).parameters.items():
        if name in ("products", "gauges", "params", "validate"):
            continue
        value, allowed = given[name], (option.default, stored.get(name))
        if not any(type(value) is type(one) and value == one for one in allowed):
            changed.append(name)
    if changed:
        raise OptionError(f"A saved merge has its own options. Leave out {listed(changed)}.")


def _check(products: Products, method: str, has_gauges: bool) -> None:
    size = len(products.records)
    if size > MAX_PRODUCTS:
        raise InputError(f"{size} products are over the limit of {MAX_PRODUCTS}. Drop the worst.")
    if clash := products.records.keys() & set(RULES):
        raise InputError(f"A product is named {clash.pop()!r}, like a flag of `source`. Rename it.")
    if not has_gauges and method != "blend":
        raise InputError(f"method={method!r} chooses by gauges. Give some, or use method='blend'.")
    if not has_gauges and products.covered.sum(axis=0).max() < 3:
        raise InputError(
            "Without gauges, products are weighted by triple collocation, which needs three that "
            f"overlap in time: {products.spans}. Give gauges or further products."
        )


def _refuse_shared_errors(products: Mapping[str, Data]) -> None:
    """Triple collocation takes what two products share for the truth."""
    said = {name: f"{name} {data.attrs.get('product', '')}" for name, data in products.items()}
    if len(of_era5 := [name for name, text in said.items() if "era5" in text.lower()]) > 1:
        raise InputError(
            f"The products {listed(of_era5)} come from ERA5 and share its errors, which triple "
            "collocation would take for the truth. Keep one of them, or give gauges."
        )


def _refuse_unlinked(products: Products, is_fitted: np.ndarray, network: Network | None) -> None:
    """A blend levels series where they overlap. Across a break it would erase a real drought."""
    covered = products.covered & is_fitted
    series = covered if network is None else np.vstack([covered, ~np.isnan(network.observed)])
    overlaps = series.astype(np.float32) @ covered.T.astype(np.float32) > 0
    group = connected_components(overlaps.T @ overlaps)[1]
    if len(set(group[covered.any(axis=1)])) > 1:
        raise InputError(
            f"Neither a product nor a gauge links the periods of these products: {products.spans}. "
            "So a bias between them cannot be told from a change of climate. Add one that overlaps "
            "both sides within the calibration period, or merge each period apart."
        )
