"""The skill of a bulletin's outlook in each place, and the cells on which it is tested."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from gridrought.records.arrays import ratio_or_nan
from gridrought.report.region import ReportedRegion

REGION_CELLS, PLACE_CELLS = 2000, 200  # more would hardly change a mean of their scores
# Options of the forecast that join cells, or may bring maps of their own.
_NEED_THE_GRID = {"ensemble", "neighbours", "predictors", "setup", "zones"}
_SAMPLED = "sampled_cell"
_STRIDES = 0.7548776662466927, 0.5698402909980532  # powers of the plastic number, which mix evenly


def sample_weights(
    region: ReportedRegion, has_data: np.ndarray, options: Mapping[str, Any]
) -> np.ndarray | None:
    """For how many cells each one stands in the test: 0 if it is left out. None if all are tested.

    A cell's test costs many times its outlook, so a large grid is tested on an even spread.
    """
    if region.kind != "area" or _NEED_THE_GRID & options.keys():
        return None
    holds = (region.weights > 0).astype(np.float32)
    wanted = np.r_[REGION_CELLS, [PLACE_CELLS] * len(region.names)]
    rates = (wanted / (holds @ has_data).clip(1)).clip(max=1)
    rate = holds.multiply(rates[:, None]).max(axis=0).toarray().ravel()
    if rate[has_data].sum() > 0.5 * has_data.sum():  # too little to gain
        return None
    rows, columns = np.indices(region.cells.shape, sparse=True)
    draw = ((rows * _STRIDES[0] + columns * _STRIDES[1]) % 1).ravel()
    return np.divide(1, rate, out=np.zeros(len(rate)), where=draw < rate)


def only_sample(inputs: xr.Dataset, region: ReportedRegion, weights: np.ndarray) -> xr.Dataset:
    """The cells that have weight, along one dimension."""
    places = np.unravel_index(np.flatnonzero(weights), region.cells.shape)
    along = zip(region.cells.dims, places, strict=True)
    return inputs.isel({dim: xr.Variable(_SAMPLED, at) for dim, at in along})


def on_map(scores: xr.Dataset, region: ReportedRegion, weights: np.ndarray) -> xr.Dataset:
    """The scores of `only_sample`, missing in the other cells, and their `sample_weight`."""
    scores = scores.sel(baseline="climatology")
    scores = scores.drop_vars([name for name, c in scores.coords.items() if _SAMPLED in c.dims])
    position = region.field(np.where(weights > 0, (weights > 0).cumsum(), 0)).variable
    padded = scores.pad({_SAMPLED: (1, 0)}).isel({_SAMPLED: position})
    return padded.assign(sample_weight=region.field(weights)).assign_attrs(scores.attrs)


def skill_of(region: ReportedRegion, backtest: xr.Dataset | None, lead: int) -> np.ndarray:
    """The Brier skill score against climatology, for each of the region's rows."""
    if backtest is None or lead not in backtest["lead"]:
        return np.full(len(region.sizes), np.nan)
    scores = backtest.sel(lead=lead)
    scores = scores.sel(baseline="climatology") if "baseline" in scores.dims else scores
    weights = region.flat(scores["sample_weight"]) if "sample_weight" in scores else 1
    own, usual = (weights * region.flat(scores[name]) for name in ("brier", "baseline_brier"))
    own, usual = (region.mean(np.where(np.isnan(own + usual), np.nan, x)) for x in (own, usual))
    return 1 - ratio_or_nan(own, usual)


def sampled_cells(backtest: xr.Dataset | None) -> int | None:
    """How many were tested, if that was not all."""
    if backtest is None or "sample_weight" not in backtest:
        return None
    return int(backtest["brier"].notnull().any("lead").sum())
