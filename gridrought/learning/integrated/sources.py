"""What the integrated index is given: data or products to merge, and a target's observations."""

import operator
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from gridrought.cube.grid import find_lat_lon, grid_of
from gridrought.errors import InputError
from gridrought.learning import sites
from gridrought.learning.integrated.conditions import condition_inputs
from gridrought.learning.integrated.panel import until
from gridrought.learning.integrated.target import target_inputs
from gridrought.records.inputs import Data, as_xarray
from gridrought.records.periods import Period
from gridrought.records.resample import to_step
from gridrought.spatial.regrid import regrid

Products = Mapping[str, xr.Dataset]


@dataclass(frozen=True)
class Sources:
    """With `products` to merge against `gauges`, `data` has each variable from the first one."""

    data: xr.Dataset
    observed: Data
    is_own_target: bool
    products: Products
    gauges: xr.Dataset
    max_missing: int

    @classmethod
    def of(cls, data: object, target: object, gauges: object, max_missing: int) -> Self:
        if not isinstance(data, Mapping) or not isinstance(
            target, xr.Dataset | xr.DataArray | None
        ):
            wrong = target if isinstance(data, Mapping) else data
            raise InputError(
                f"Got a {type(wrong).__name__}. Give the data as a Dataset, and the target as a "
                "Dataset of observations or one index as a DataArray."
            )
        is_own = target is None or _is_part_of(target, data)
        if isinstance(data, xr.Dataset) and gauges is None:
            observed = _observed(data if target is None else target)
            return cls(data, observed, is_own, {}, xr.Dataset(), max_missing)
        named = {"data": data} if isinstance(data, xr.Dataset) else data
        products = {name: as_xarray(product) for name, product in named.items()}
        base = _first_of_each(products, max_missing)
        gauges = target if gauges is None else gauges
        if not (isinstance(gauges, xr.Dataset) and _is_at_points(gauges)):
            raise InputError(
                "Products are merged against gauges. Pass gauges= as gd.read_gauges returns them, "
                "with locations, or merge first with gd.merge_products."
            )
        observed = _observed(base if target is None else target)
        return cls(base, observed, is_own, products, gauges, max_missing)

    @property
    def arrays(self) -> list[tuple[Hashable, xr.DataArray]]:
        """Every variable that training reads, with its name."""
        names = condition_inputs(self.data).values()
        datasets = [self.data, *self.products.values(), self.gauges]
        used = [(name, data[name]) for data in datasets for name in names if name in data]
        if isinstance(self.observed, xr.DataArray):
            return [*used, (self.observed.name, self.observed)]
        return [*used, *self.observed.items()]

    def merged(
        self, method: str, period: Period, places: xr.DataArray, held_cells: np.ndarray
    ) -> xr.Dataset:
        """`data` with each gauged variable merged, from gauges outside what is held out."""
        if not self.products:
            return self.data
        from gridrought.merging.merge import merge_products

        gauges, arrays = until(self.gauges, period), dict(self.data.data_vars)
        for name in condition_inputs(self.data).values():
            if name in gauges:
                cells = sites.cells_under(sites.has_values(gauges[name]), places)
                readings = gauges[name].isel({cells.dims[0]: ~np.isin(cells, held_cells)})
                own = {key: data[name] for key, data in self.products.items() if name in data}
                arrays[name] = merge_products(
                    own,
                    readings,
                    method=method,
                    grid=self.data,
                    calibration=period,
                    validate=False,
                    max_missing=self.max_missing,
                )[name]
        return _together(arrays)


def _is_part_of(target: Data, data: Mapping[Any, Any]) -> bool:
    """Whether `target` holds the very arrays of `data`. No values are compared."""
    if not (isinstance(target, xr.Dataset) and isinstance(data, xr.Dataset)):
        return False
    return all(
        name in data and array.variable.equals(data.variables[name], operator.is_)
        for name, array in target.items()
    )


def _observed(target: Data) -> Data:
    """The variables from which a target is computed, or a finished index at its one scale."""
    if isinstance(target, xr.Dataset):
        return target_inputs(target)
    if target.name in ("pr", "sm") and "index" not in target.attrs:
        return target.to_dataset()
    if target.sizes.get("scale", 1) > 1:
        raise InputError("The target has several scales. Choose one, as in target.sel(scale=3).")
    if "scale" in target.coords:
        scale = int(target["scale"].values.item())
        target = target.isel(scale=0, missing_dims="ignore")
        target = target.drop_vars("scale", errors="ignore").assign_attrs(scale=scale)
    return target


def _is_at_points(data: xr.Dataset) -> bool:
    return find_lat_lon(data) is not None and grid_of(data).kind == "points"


def _first_of_each(products: Products, max_missing: int) -> xr.Dataset:
    """Each variable from the first product that has it, by month on the first product's grid."""
    if not products or not all(isinstance(product, xr.Dataset) for product in products.values()):
        raise InputError("Give the products as {name: Dataset}, as gd.open_product returns them.")
    first, arrays = next(iter(products.values())), {}
    for product in products.values():
        for name in condition_inputs(product).values():
            if name not in arrays:
                monthly = to_step(product[name], name, max_missing=max_missing)
                arrays[name] = monthly if product is first else regrid(monthly, first)
    return _together(arrays)


def _together(arrays: Mapping[Any, xr.DataArray]) -> xr.Dataset:
    named = [array.rename(name) for name, array in arrays.items()]
    joined = xr.merge(named, join="outer", compat="override", combine_attrs="override")
    return joined.drop_attrs(deep=False)
