"""Regions formed from site characteristics, and split until they are homogeneous.

The L-moment ratios say only when to stop. They never place a site, so that H stays a fair test.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import pandas as pd
import xarray as xr

from gridrought.cube.grid import find_lat_lon, unit_vectors
from gridrought.cube.tally import count, uncounted
from gridrought.errors import InputError, listed
from gridrought.records.missing import blank_codes, codes_of
from gridrought.regional.measures import Region, Simulation
from gridrought.regional.membership import site_names
from gridrought.regional.sites import Sites

Characteristics: TypeAlias = str | Sequence[str] | Mapping[str, npt.ArrayLike]

MIN_SITES = 5
_POSITION_WEIGHT = 2.0  # keeps regions mostly in one piece
# Where these vary less, they are mostly sampling noise, which scaling must not blow up.
_LEAST_SPREAD = {"annual rain": 0.3, "mean": 0.3, "seasonality": 0.2}
_CLEAR_EXCESS = 3.0  # a rough H1 this far over the limit needs no full simulation


def _on_sites(name: str, values: npt.ArrayLike, like: xr.DataArray) -> np.ndarray:
    """One characteristic, flat and without codes. Labelled values pair with the sites by label."""
    codes = codes_of(getattr(values, "attrs", {}))
    try:
        if isinstance(values, pd.Series) and not values.index.equals(pd.RangeIndex(like.size)):
            (dim,) = like.dims
            values = values.rename(index=str).reindex(like[dim].values.astype(str))
        if isinstance(values, xr.DataArray):
            values = values.reindex_like(like).variable.set_dims(like.sizes).values
        flat = np.broadcast_to(np.asarray(values, float), like.shape).ravel()
    except (TypeError, ValueError):
        raise InputError(
            f"The characteristic {name!r} is not one number for each site {dict(like.sizes)}. "
            "Put it on the data's own cells, with gd.regrid or gd.at_stations."
        ) from None
    with uncounted():  # the usable sites that this leaves without a value are named later
        return blank_codes(flat, codes, name)


def _default_groups(described: xr.Dataset, like: xr.DataArray) -> dict[str, np.ndarray]:
    groups = {}
    if places := find_lat_lon(like):
        groups["position"] = unit_vectors(*(_on_sites("position", c, like) for c in places))
    if "orog" in like.coords:
        groups["elevation"] = _on_sites("orog", like["orog"], like)
    with np.errstate(divide="ignore"):
        if "climate" not in described:
            return groups | {"mean": np.log(described["site_mean"].values.ravel())}
        climate = described["climate"].transpose(*like.dims, ...).values.reshape(-1, 4)
        months = climate[:, 3:]  # a gauge that is not read all year would seem to be dry
        climate = np.where(months == np.nanmax(months), climate[:, :3], np.nan)
        return groups | {"annual rain": np.log(climate[:, 0]), "seasonality": climate[:, 1:]}


def read_characteristics(
    described: xr.Dataset, like: xr.DataArray, chosen: Characteristics | None, usable: np.ndarray
) -> dict[str, np.ndarray]:
    """Each characteristic as (cells, columns). The `usable` sites that lack one are counted."""
    groups = _default_groups(described, like)
    if isinstance(chosen, Mapping):
        groups = {str(name): _on_sites(name, values, like) for name, values in chosen.items()}
    elif chosen is not None:
        names = [chosen] if isinstance(chosen, str) else list(chosen)
        if unknown := {*names} - {*groups, *like.coords}:
            known = listed([*groups, *like.coords], 20)
            raise InputError(
                f"The characteristic {unknown.pop()!r} is not known. Choose from: {known}."
            )
        groups = {n: groups[n] if n in groups else _on_sites(n, like[n], like) for n in names}
    groups = {name: group.reshape(like.size, -1) for name, group in groups.items()}
    for name, group in groups.items():
        lacking = np.flatnonzero(usable & ~np.isfinite(group).all(axis=1))
        if len(lacking) < usable.sum():
            count(
                min(len(lacking), 1),
                f"Sites whose {name} is missing, or a code such as -9999, are placed as if it were "
                f"average: {listed(site_names(like, lacking))}.",
            )
        elif chosen is not None and usable.any():
            raise InputError(f"The characteristic {name!r} has no value at any site's labels.")
    return groups


def site_features(
    groups: Mapping[str, np.ndarray], chosen: Characteristics | None, rows: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Characteristics at `rows` as columns, each group scaled to variance 1; the groups' names."""
    columns = {}
    for name, group in groups.items():
        values = np.ma.masked_invalid(group[rows])
        centred = (values - values.mean(axis=0)).filled(0)  # a gap counts as average
        spread = np.sqrt((centred**2).sum(axis=1).mean())
        if spread > 1e-9:
            spread = max(spread, 0 if isinstance(chosen, Mapping) else _LEAST_SPREAD.get(name, 0))
            columns[name] = centred / spread * (_POSITION_WEIGHT if name == "position" else 1)
    return np.hstack([np.empty((len(rows), 0)), *columns.values()]), list(columns)


def _halves(features: np.ndarray, smallest: int) -> np.ndarray | None:
    """Two-means, started along the first principal axis, with `smallest` sites on either side."""
    centred = features - features.mean(axis=0)
    if len(features) < 2 * smallest or not (abs(centred) > 1e-9).any():
        return None
    direction = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    direction, middle = direction * np.sign(direction[abs(direction).argmax()]), 0.0
    second = np.zeros(len(features), bool)
    for _ in range(50):
        along, before = centred @ direction, second
        cut = np.clip((along < middle).sum(), smallest, len(along) - smallest)
        second = np.ones(len(along), bool)
        second[np.argpartition(along, cut)[:cut]] = False
        if (second == before).all():
            break
        low, high = centred[~second].mean(axis=0), centred[second].mean(axis=0)
        direction, middle = high - low, (high - low) @ (high + low) / 2
    return second


@dataclass(frozen=True)
class Splitter:
    simulation: Simulation
    min_sites: int
    max_heterogeneity: float

    def _is_heterogeneous(self, region: Region) -> bool:
        limit = self.max_heterogeneity
        clearly = region.rough_heterogeneity() > 1.5 * limit + _CLEAR_EXCESS
        return clearly or bool(region.heterogeneity[0] >= limit)

    def split(self, sites: Sites, features: np.ndarray) -> list[tuple[np.ndarray, Region]]:
        """Each region with its rows among `sites`. One too small to halve stays as it is."""
        finished, waiting = [], [np.arange(len(sites))]
        while waiting:
            rows = waiting.pop()
            region, second = Region(sites[rows], self.simulation), None
            if len(rows) >= 2 * self.min_sites and self._is_heterogeneous(region):
                second = _halves(features[rows], self.min_sites)
            if second is None:
                finished.append((rows, region))
            else:
                waiting += [rows[second], rows[~second]]
        return finished
