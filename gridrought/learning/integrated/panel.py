"""What the integrated index learns from: features and target at sites, and what is held out."""

import contextlib
import itertools
import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.grid import SameKind
from gridrought.cube.tally import uncounted
from gridrought.errors import InputError, OptionError
from gridrought.learning import sites
from gridrought.records.missing import blank_codes, codes_of
from gridrought.records.periods import Period, last_training_step, read_period
from gridrought.records.steps import Steps, steps_of_years
from gridrought.records.timeaxis import time_dim
from gridrought.spatial.zones import Zones, zone_labels

WHOLE = "all"  # the one zone, when there are no others
MAX_PIXELS = 10_000
_SITES_IN_ALL, _SITES_IN_A_ZONE = 2000, 300


@contextlib.contextmanager
def calibration_noted() -> Iterator[None]:
    """A short calibration is worth one warning, not one for each index that shares it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The calibration period")
        yield


def training_period(
    features: xr.DataArray, target: xr.DataArray, train: float | str | None
) -> Period:
    """The start of the months that both have, as far as `train` says; all if it is None."""
    dates = [array[time_dim(array)].dt for array in (features, target)]
    own, other = (np.unique(date.year * 12 + date.month - 1) for date in dates)
    common = np.intersect1d(own, other)
    if not len(common):
        raise InputError(
            f"The data ({own[0] // 12}-{own[-1] // 12}) and the target ({other[0] // 12}-"
            f"{other[-1] // 12}) share no month. Give a common period."
        )
    first, last = int(common[0]) // 12, int(common[-1]) // 12
    if train is None:
        return read_period("train", (first, last))
    months = steps_of_years("month", "standard", first, last)
    months = months[(months.key >= common[0]) & (months.key <= common[-1])]
    return read_period("train", (first, months.label(last_training_step(train, months))))


def last_month(period: Period) -> tuple[int, int]:
    """The year and month in which `period` ends."""
    assert period.last
    return period.last[0], period.last[1] if len(period.last) > 1 else 12


def until(data: SameKind, period: Period) -> SameKind:
    """`data` without what follows `period`."""
    dim, (year, month) = time_dim(data), last_month(period)
    dates = data[dim].dt
    return data.isel({dim: dates.year.values * 12 + dates.month.values <= year * 12 + month})


def zone_map(
    zones: Zones | None, data: xr.Dataset, places: xr.DataArray
) -> tuple[xr.DataArray, list[Hashable]]:
    """Each cell's position among the zones, or -1, and their names. `data` is what may be seen."""
    if zones is None:
        return xr.zeros_like(places, np.int32), [WHOLE]
    if isinstance(zones, str) and zones == "pixel":
        cells = np.flatnonzero(places)
        if len(cells) > MAX_PIXELS:
            raise OptionError(
                f"zones='pixel' would train {len(cells):,} models, over the limit of "
                f"{MAX_PIXELS:,}. Use zones='aridity' or your own, or work region by region."
            )
        numbers = np.where(places, np.cumsum(places.values).reshape(places.shape) - 1, -1)
        labels = list(itertools.product(*(places[dim].values for dim in places.dims)))
        names = [", ".join(map(str, labels[cell])) or WHOLE for cell in cells]
        return places.copy(data=numbers.astype(np.int32)), [*names]
    if isinstance(zones, str) and zones == "aridity":
        from gridrought.indices.aridity import aridity

        with calibration_noted(), uncounted():
            zones = aridity(data)["zone"].compute()
    codes, found = zone_labels(zones, places)
    return places.copy(data=codes.transpose(*places.dims).values), found.tolist()


def draw_by_zone(zone: np.ndarray, seed: int) -> np.ndarray:
    count = len(np.unique(zone[zone >= 0]))
    if not count:
        raise InputError("No place with a target lies in any zone. Check the zones' area.")
    return sites.draw_sites(zone, int(np.clip(_SITES_IN_ALL // count, 10, _SITES_IN_A_ZONE)), seed)


@dataclass(frozen=True)
class Panel:
    """Arrays of (month, site): `features` has the features last, and `trains` marks training."""

    features: np.ndarray
    names: Sequence[str]
    steps: Steps
    zone: np.ndarray
    trains: np.ndarray
    coords: dict[Hashable, xr.Variable]

    def values_of(self, index: xr.DataArray) -> np.ndarray:
        """An index at the sites, on the panel's months."""
        index, steps = sites.read_steps(index)
        if steps.freq != "month":
            raise InputError("The target's steps are not months. Give it by month.")
        own, other = sites.common_times(self.steps, steps)
        values = np.full(self.trains.shape, np.nan, np.float32)
        values[own] = index.transpose(..., sites.SITE).values[other]
        return blank_codes(values, codes_of(index.attrs), index.name)

    def correlations(self, target: np.ndarray, lag: int = 0) -> pd.Series:
        """Of each feature, `lag` months earlier, with the target, over the training rows."""
        from gridrought.analysis.scores import scores

        key, some = self.steps.key, slice(None, None, len(self.zone) // 100 + 1)
        now = np.flatnonzero(np.isin(key - lag, key))
        earlier = self.features[np.searchsorted(key, key[now] - lag), some]
        known = np.where(self.trains, target, np.nan)[now, some]
        r = scores(earlier.reshape(-1, len(self.names)), known.reshape(-1, 1), names=["r"])["r"]
        return pd.Series(r, pd.Index(self.names, name="feature"))
