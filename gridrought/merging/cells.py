"""A method of merging, run in every cell of a grid."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.cube.grid import crs_name, find_lat_lon, grid_of
from gridrought.kernels.normals import seasonal_moments
from gridrought.kernels.ordering import grouped
from gridrought.kernels.simd import LANES
from gridrought.kernels.tiles import to_series
from gridrought.merging.method import MergeMethod, source_attrs, source_dtype
from gridrought.merging.network import Network
from gridrought.merging.places import GaugeFinder, Places
from gridrought.merging.products import Products, on_grid_of
from gridrought.records.cleaning import Cleaner
from gridrought.records.inputs import Data
from gridrought.records.variables import VARIABLES
from gridrought.spatial.zones import Zones, zone_labels


def cell_places(
    like: Data,
    network: Network | None = None,
    elevation: xr.DataArray | None = None,
    zones: Zones | None = None,
    name_column: str | None = None,
) -> Places:
    """Every cell of `like`. Where only the gauges have zones, a cell takes its nearest gauge's."""
    grid = grid_of(like)
    heights: np.ndarray | float = np.nan
    if elevation is not None:
        heights = on_grid_of(elevation, like, grid).transpose(*grid.dims).values.ravel()
    places = Places.at(*grid.flat(), np.arange(grid.size), heights)
    if zones is None or network is None:
        return places
    is_map = not isinstance(zones, xr.DataArray) or (zones.ndim != 1 and find_lat_lon(zones))
    if not is_map and grid.kind != "points":
        nearest = GaugeFinder(network.places.positions).nearest(places.positions, 1).index[:, 0]
        return places.in_zones(network.places.zone[nearest])
    return places.in_zones(zone_labels(zones, like, name_column=name_column)[0].values.ravel())


def normals_of(values: np.ndarray, month: np.ndarray) -> np.ndarray:
    """Tiles of each calendar month's mean and deviation. Steps whose `month` is -1 do not count."""
    moments = np.empty((2, len(values), 12, LANES))
    seasonal_moments(values, grouped(month, 12), moments)
    return moments.swapaxes(0, 1)


@dataclass(frozen=True)
class _MergeOfTiles:
    """Runs a model on a batch of cells. The products' tiles are keyed by their number.

    Any other input is something that the model fitted before.
    """

    model: MergeMethod
    cleaners: list[Cleaner]
    variable: str
    normal_months: np.ndarray | None

    def __call__(self, inputs: Tiles) -> Tiles:
        table = to_series(inputs.pop(self.variable))
        table[np.isnan(table[:, 0])] = table[0]  # spare lanes
        products = [cleaner(inputs.pop(str(n))) for n, cleaner in enumerate(self.cleaners)]
        normals = {}
        if self.normal_months is not None:
            own = [normals_of(*pair) for pair in zip(products, self.normal_months, strict=True)]
            normals["product_normal"] = np.stack(own, axis=1)
        merged = self.model(products, Places(table), inputs)
        return merged.fitted | normals | {self.variable: merged.values, "source": merged.source}


def _at_sea(arrays: list[xr.DataArray], dims: tuple[str, ...]) -> np.ndarray:
    """The cells where no product has any value, if that can be told without reading files."""
    sea = np.ones([arrays[0].sizes[dim] for dim in dims], bool)
    if any(array.chunks for array in arrays):
        return ~sea
    for array in arrays:
        if sea.any():
            values = array.transpose(..., *dims).values
            sea &= np.isnan(np.fmax.reduce(values, tuple(range(values.ndim - len(dims)))))
    return sea


def at_cells(
    model: MergeMethod,
    products: Products,
    like: Data,
    places: Places,
    wanted: dict[str, Output],
    *,
    fitted: dict[str, xr.DataArray] | None = None,
    normal_months: np.ndarray | None = None,
) -> xr.Dataset:
    """The merged values and their source, and the `wanted` of what is fitted in each cell."""
    grid, names, records = grid_of(like), list(products.records), list(products.records.values())
    table = places.table.T.reshape(-1, *grid.shape)
    table = np.where(_at_sea([record.array for record in records], grid.dims), np.nan, table)
    table[:, np.isnan(table[0])] = np.nan
    template = xr.DataArray(table, grid.coords, ("_field", *grid.dims))
    if crs := crs_name(like):
        template.coords[crs], template.encoding["grid_mapping"] = like[crs].variable, crs
    inputs = {products.variable: template}  # so named in the warning that there is no value at all
    for number, record in enumerate(records):
        own = [k for k in record.array.coords if k in (record.dim, *grid.coords, crs)]
        inputs[str(number)] = record.array.drop_vars(own).rename({record.dim: f"_{number}"})
    time = {"time": len(products.steps)}
    outputs = {
        products.variable: Output(time, attrs=VARIABLES[products.variable].attrs),
        "source": Output(time, source_dtype(len(names)), 0, source_attrs(names)),
    }
    labels = {"time": products.stamps, "product": names, "statistic": ["mean", "spread"]}
    cleaners = [record.cleaner for record in records]
    core = ["_field", *(f"_{number}" for number in range(len(names)))]
    if fitted:
        is_lazy = any(record.array.chunks for record in records)
        inputs |= {name: array if is_lazy else array.compute() for name, array in fitted.items()}
        core += ["product", "statistic", "season"]
    compute = _MergeOfTiles(model, cleaners, products.variable, normal_months)
    result = map_cells(compute, inputs, outputs | wanted, core=core)
    order = ["time" if dim == records[0].dim else dim for dim in records[0].array.dims]
    result = result.assign_coords({dim: labels[dim] for dim in labels if dim in result.dims})
    return result.transpose(..., *order)
