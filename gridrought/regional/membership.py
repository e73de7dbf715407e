"""Regions that the user gives."""

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.tally import count
from gridrought.errors import InputError, OptionError, listed
from gridrought.io.tables import is_table
from gridrought.io.tables.plain_table import read_table
from gridrought.records.missing import find_codes
from gridrought.spatial.zones import zone_labels

Regions: TypeAlias = (
    str
    | os.PathLike
    | Sequence[Hashable]
    | np.ndarray
    | Mapping
    | xr.DataArray
    | pd.Series
    | pd.DataFrame
)

WHOLE = "all"
_SEVERAL = list | tuple | set | np.ndarray | pd.Index


def site_names(like: xr.DataArray, rows: np.ndarray) -> list[str]:
    """Names for a message, of the cells at flat positions `rows`."""
    places = zip(like.dims, np.unravel_index(rows, like.shape or (1,)), strict=False)
    labels = [like[dim].values[at] for dim, at in places]
    shown = [[f"{v:g}" if part.dtype.kind == "f" else str(v) for v in part] for part in labels]
    return ["/".join(parts) for parts in zip(*shown, strict=True)] or ["the series"] * len(rows)


def _by_site(regions: Mapping | pd.Series, like: xr.DataArray) -> np.ndarray:
    """Labels from {site: region} or {region: [sites]}."""
    if like.ndim != 1:
        raise InputError(f"The sites lie along {like.dims}, so give regions as a map or polygons.")
    pairs = []
    for key, value in regions.items():
        pairs += [(site, key) for site in value] if isinstance(value, _SEVERAL) else [(key, value)]
    labels = pd.Series([r for _, r in pairs], [str(site) for site, _ in pairs], dtype=object)
    sites = pd.Index(like[like.dims[0]].values.astype(str))
    if labels.index.has_duplicates:
        repeated = listed(labels.index[labels.index.duplicated()])
        raise InputError(f"The regions list {repeated} more than once. Give each site one region.")
    unknown = labels.index.difference(sites)
    if len(unknown):
        message = f"The regions name {listed(unknown)}, but the sites are {listed(sites)}."
        if len(unknown) == len(labels):
            raise InputError(f"{message} Use those names.")
        count(1, message)
    return labels.reindex(sites).to_numpy()


def _read_labels(path: str | os.PathLike[str]) -> pd.Series:
    """From a table with the sites in its first column, and a column `region` or only one more."""
    table = read_table(path)
    named = [name for name in table.columns[1:] if str(name).strip().lower() == "region"]
    if not named and table.shape[1] != 2:
        raise InputError(
            f"{path} has the columns {listed(table.columns)}. Put the sites first, and name the "
            "column of their regions 'region'."
        )
    sites = table.iloc[:, 0]
    sites = sites.map("{:.15g}".format) if sites.dtype.kind == "f" else sites
    return pd.Series(table[named[0] if named else table.columns[1]].to_numpy(), sites)


def _holds_polygons(regions: Mapping | pd.Series) -> bool:
    return any(hasattr(value, "geom_type") for _, value in regions.items())


def _coded(given: object, like: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    labels = np.asarray(given, dtype=object)
    if labels.shape != like.shape:
        raise InputError(
            f"The region labels have shape {labels.shape} and the sites {like.shape}. "
            "Give one label for each site."
        )
    codes, names = pd.factorize(np.where(labels == "", np.nan, labels).ravel(), sort=True)
    names = np.array(list(names))
    if (is_missing := find_codes(names)) is not None:  # a label such as -9999 is no region
        return _coded(np.where(np.isin(labels, names[is_missing]), np.nan, labels), like)
    return codes, names.astype(int) if names.dtype.kind == "f" and not any(names % 1) else names


def given_regions(regions: Regions | None, like: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """The region of each cell of `like`, flat, as a position among the names or -1; the names."""
    if regions is None:
        return np.zeros(like.size, int), np.array([WHOLE])
    if isinstance(regions, str) and regions in like.coords:
        return _coded(like[regions].broadcast_like(like).transpose(*like.dims).values, like)
    if isinstance(regions, str) and not os.path.exists(regions):
        raise OptionError(
            f"regions={regions!r} is not 'auto', a file or a coordinate of the data "
            f"({listed(like.coords)})."
        )
    if isinstance(regions, str | os.PathLike) and is_table(regions):
        regions = _read_labels(regions)
    if isinstance(regions, Mapping | pd.Series) and not _holds_polygons(regions):
        return _coded(_by_site(regions, like), like)
    if isinstance(regions, xr.DataArray) and regions.dims == like.dims[:1] == like.dims:
        if like.dims[0] in regions.indexes:
            return _coded(_by_site(regions.to_series(), like), like)
        regions = regions.values
    if isinstance(regions, _SEVERAL):
        return _coded(regions, like)
    codes, names = zone_labels(regions, like)
    return codes.variable.set_dims(like.sizes).values.ravel(), names


def rows_by_code(codes: np.ndarray, usable: np.ndarray) -> dict[int, np.ndarray]:
    """The usable rows of each code from 0 up that has any."""
    rows = np.flatnonzero(usable & (codes >= 0))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    numbers, starts = np.unique(codes[rows], return_index=True)
    return dict(zip(numbers.tolist(), np.split(rows, starts[1:]), strict=False))
