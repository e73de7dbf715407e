"""The places that a bulletin speaks of, and what each cell counts for in them."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from gridrought.cube.grid import SameKind, find_lat_lon, grid_of
from gridrought.cube.pairing import match_labels
from gridrought.cube.tally import uncounted
from gridrought.errors import InputError, listed
from gridrought.records.arrays import ratio_or_nan
from gridrought.spatial.zones import (
    Raster,
    Zones,
    amount_weights,
    open_zones,
    zone_shapes,
    zone_weights,
)


@dataclass(frozen=True)
class ReportedRegion:
    """Row 0 of `weights` and `people` is the whole region, and the others are the places `names`.

    Their columns are the `cells`, flattened. Weights are km2, or 1 for a station. `sizes` are the
    rows' totals, and `all_people` theirs, with any part beyond the grid. `shapes` are the zones'.
    `people_outside` live on the data's grid, but in no zone.
    """

    cells: xr.DataArray
    weights: sparse.csr_array
    sizes: np.ndarray
    names: list[str]
    people: sparse.csr_array | None = None
    all_people: np.ndarray | None = None
    shapes: pd.Series | None = None
    has_zones: bool = False
    is_bounded: bool = False  # by its zones, and not by where there is data
    people_outside: float = 0.0

    @property
    def kind(self) -> str:
        return "single" if self.cells.size == 1 else "area" if self.cells.ndim > 1 else "stations"

    @property
    def measure(self) -> str:
        """What the weights count. The cells of a grid without positions have no known area."""
        if self.kind != "area":
            return "stations"
        return "km2" if find_lat_lon(self.cells) else "cells"

    @cached_property
    def own_weights(self) -> np.ndarray:
        """What each cell counts for in the whole region."""
        return self.weights[0:1].toarray()[0]

    @property
    def is_inside(self) -> xr.Variable:
        return self.field(self.own_weights > 0).variable

    def flat(self, field: xr.DataArray) -> np.ndarray:
        return field.variable.compute().transpose(*self.cells.dims).values.ravel()

    def field(self, values: np.ndarray) -> xr.DataArray:
        return self.cells.copy(data=values.reshape(self.cells.shape))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """For each row, over the cells that have a value."""
        is_known = ~np.isnan(values)
        return ratio_or_nan(self.weights @ np.where(is_known, values, 0), self.weights @ is_known)

    def share(self, mask: np.ndarray) -> np.ndarray:
        """For each row, of its whole size."""
        return ratio_or_nan(self.weights @ mask, self.sizes)

    def select(self, data: SameKind, what: str = "the data") -> SameKind:
        """`data` on the region's cells, of which it must have all."""
        if self.cells.size == 1 and not set(self.cells.dims) <= set(data.dims):
            return data.drop_vars(list(self.cells.dims), errors="ignore").expand_dims(
                self.cells.dims, axis=-1
            )
        for dim in self.cells.dims:
            if dim not in data.dims:
                raise InputError(
                    f"{what.capitalize()} is on {listed(data.dims)}, and lacks {dim!r}."
                )
            if not data[dim].variable.equals(self.cells[dim].variable):
                data = match_labels(what, data, self.cells, dim)  # type: ignore[arg-type, assignment]
        return data

    def without_sea(self, has_data: np.ndarray) -> "ReportedRegion":
        """Unless zones say otherwise, a place that never has data is no part of the region."""
        if self.is_bounded or has_data.all():
            return self
        whole = self.weights[[0]].multiply(has_data)
        weights = sparse.vstack([whole, self.weights[1:]], "csr")
        return replace(self, weights=weights, sizes=np.r_[whole.sum(), self.sizes[1:]])


def _station_names(cells: xr.DataArray) -> list[str]:
    codes = cells[cells.dims[0]].values
    if "station_name" not in cells.coords:
        return list(map(str, codes))
    pairs = zip(cells["station_name"].values, codes, strict=True)
    return [f"{name} ({code})" if name and name != code else str(code) for name, code in pairs]


def _box(region: ReportedRegion) -> dict[Hashable, slice | np.ndarray]:
    """The part of the data that has any weight: for a grid, with a cell to spare all round."""
    cells = region.cells
    has_weight = (region.own_weights > 0).reshape(cells.shape)
    if cells.ndim == 1:
        return {cells.dims[0]: np.flatnonzero(has_weight)}
    used = [np.flatnonzero(has_weight.any(axis=axis)) for axis in (1, 0)]
    box: dict[Hashable, slice | np.ndarray] = {}
    for dim, along in zip(cells.dims, used, strict=True):
        box[dim] = slice(max(along.min() - 1, 0), along.max() + 2)
    grid = grid_of(cells) if find_lat_lon(cells) else None
    if grid and grid.kind == "rectilinear" and grid.axes[1].periodic:  # they may straddle its seam
        columns, count = used[1], cells.shape[1]
        gaps = np.diff(columns, append=columns[0] + count)
        if (widest := gaps.argmax()) < len(gaps) - 1 and gaps[widest] > 3:
            box[cells.dims[1]] = (
                np.arange(columns[widest + 1] - 1, columns[widest] + count + 2) % count
            )
    return box


def _cropped(region: ReportedRegion) -> ReportedRegion:
    box, cells = _box(region), region.cells
    kept = cells.copy(data=np.arange(cells.size).reshape(cells.shape)).isel(box).values.ravel()
    if len(kept) == cells.size:
        return region
    people = None if region.people is None else region.people[:, kept]
    return replace(region, cells=cells.isel(box), weights=region.weights[:, kept], people=people)


def _with_whole(parts: sparse.csr_array, whole: sparse.csr_array | None) -> sparse.csr_array:
    """`whole`, or else the sum of `parts`, and then those."""
    first = sparse.csr_array(parts.sum(axis=0)[None]) if whole is None else whole
    return sparse.vstack([first, parts], "csr")


def _all_people(population: Raster, shapes: pd.Series) -> np.ndarray:
    """In each shape, whether or not the data's grid reaches there."""
    import shapely

    west, south, east, north = shapely.total_bounds(shapes.to_numpy())
    lat, lon = (np.linspace(low, high, 9)[1::2] for low, high in [(south, north), (west, east)])
    with uncounted():
        found = amount_weights(population, shapes, xr.Dataset(coords={"lat": lat, "lon": lon}))
    return found[0].sum(axis=1)


def _without_zones(
    cells: xr.DataArray, own: np.ndarray, population: Raster | None
) -> ReportedRegion:
    weights, names = sparse.csr_array(own[None]), []
    people = None if population is None else amount_weights(population, None, cells)[0]
    if cells.ndim == 1 and cells.size > 1:
        each, names = sparse.eye_array(cells.size, format="csr"), _station_names(cells)
        weights = _with_whole(each, weights)
        people = None if people is None else _with_whole(each.multiply(people).tocsr(), people)
    all_people = None if people is None else people.sum(axis=1)
    return ReportedRegion(cells, weights, weights.sum(axis=1), names, people, all_people)


def region_of(
    cells: xr.DataArray,
    zones: Zones | None,
    name_column: str | None,
    population: Raster | None,
    whole_grid: bool,
) -> ReportedRegion:
    """`cells` is one map of the data. With `zones`, it is cut down to them unless `whole_grid`."""
    has_positions = find_lat_lon(cells) is not None
    if has_positions and cells.size > 1:
        grid = grid_of(cells)
        cells, own = cells.transpose(*grid.dims), grid.weights().ravel()
    else:
        own = np.ones(cells.size)
    if zones is None:
        return _without_zones(cells, own, population)
    zones = open_zones(zones, name_column)
    areas, sizes, labels = zone_weights(zones, cells)
    can_draw = has_positions and not (isinstance(zones, xr.DataArray) and zones.ndim < 2)
    shapes = zone_shapes(zones) if can_draw else None
    whole, size, union = None, sizes.sum(), None
    if whole_grid:
        whole, size = sparse.csr_array(own[None]), own.sum()
    elif shapes is not None and (areas.sum(axis=0) > own * 1.01).any():
        import shapely

        # Zones that overlap, as provinces with their districts, must not count a place twice.
        union = pd.Series({"all": shapely.union_all(shapes.to_numpy())})
        whole, (size,), _ = zone_weights(union, cells)
    people = all_people = None
    outside = 0.0
    if population is not None:
        together = None if whole is None else amount_weights(population, union, cells)[0]
        people = _with_whole(amount_weights(population, zones, cells)[0], together)
        all_people = people.sum(axis=1)
        if not whole_grid:
            with uncounted():
                outside = amount_weights(population, None, cells)[0].sum() - all_people[0]
        is_cut = areas.sum(axis=1) < 0.999 * sizes
        is_placed = not isinstance(population, xr.DataArray) or find_lat_lon(population)
        if shapes is not None and is_placed and is_cut.any():
            beyond = _all_people(population, shapes) - all_people[1:]
            all_people[1:] += np.where(is_cut, beyond.clip(0), 0)
            if not whole_grid:
                parts = all_people[1:] if union is None else _all_people(population, union)
                all_people[0] = parts.sum()
    weights, sizes, names = _with_whole(areas, whole), np.r_[size, sizes], list(map(str, labels))
    region = ReportedRegion(
        cells, weights, sizes, names, people, all_people, shapes, True, not whole_grid, outside
    )
    return region if whole_grid else _cropped(region)
