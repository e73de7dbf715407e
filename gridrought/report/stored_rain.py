"""What a store tells of its rain: the latest steps as they were, and others through its fit."""

from typing import Any

import numpy as np
import xarray as xr

import gridrought as gd
from gridrought.cube.tally import uncounted
from gridrought.kernels.status import Status
from gridrought.monitor.recipe import StoreRecipe
from gridrought.records.provenance import FITTED_THROUGH, scales_of
from gridrought.records.step_status import numbered
from gridrought.records.steps import Steps
from gridrought.report.subject import Subject

_RECENT = "recent_step"


def _kept_rain(subject: Subject, steps: Steps) -> np.ndarray | None:
    """The rain of `steps` together in each cell, if the store still keeps them for its updates."""
    pr = subject.fitted.get("recent_pr")
    if pr is None or not np.isin(numbered(steps), pr[_RECENT]).all():
        return None
    rows = pr.sel({_RECENT: numbered(steps)}).compute()
    return subject.region.flat(rows.sum([_RECENT], skipna=False))


def _parameters(subject: Subject, scale: int) -> xr.Dataset | None:
    """Those of a stored SPI, if it has them."""
    store = subject.fitted
    if subject.attrs["index"] != "spi" or not {"recent_pr", "status"} <= store.keys():
        return None
    params = store.drop_dims([subject.dim, _RECENT])
    if scale not in scales_of(params):
        return None
    return params.sel(scale=[scale]) if "scale" in params.dims else params


def _all_fitted(params: xr.Dataset) -> bool:
    status = params["status"].values
    return not ((status > Status.OFTEN_ZERO) & (status != Status.NO_DATA)).any()


def window_rain(subject: Subject, window: Steps, row: int) -> np.ndarray:
    """By cell, the rain of the `window` that ends at `row`. It is all missing if not at hand.

    Before the steps that are kept, it is the total that the SPI stands for, unless that is unknown
    for any cell of the region: one without a fit, or at the clip.
    """
    region, scale = subject.region, subject.scales[0]
    if (kept := _kept_rain(subject, window)) is not None:
        return kept
    if (params := _parameters(subject, scale)) is not None:
        params = params.isel({subject.season_dim: window.season[-1:]}).compute()
        spi = subject.index(scale).isel({subject.dim: [row]}).compute()
        clip = subject.attrs.get("clip")
        largest = np.nanmax(
            abs(region.flat(spi.isel({subject.dim: 0}))), where=region.own_weights > 0, initial=0
        )
        if _all_fitted(params) and not (isinstance(clip, float | int) and largest > clip - 1e-4):
            with uncounted():
                return region.flat(gd.inverse(spi, params).isel({subject.dim: 0}))
    return np.full(region.cells.size, np.nan)


def needed_rain(subject: Subject, row: int, lead: int) -> np.ndarray | None:
    """By cell: the mm at which a drought ends after `lead`, less what has fallen of it."""
    (steps, position), scale = subject.timeline, subject.scales[0]
    known = steps[max(position[row] + 1 + lead - scale, 0) : position[row] + 1]
    params, fallen = _parameters(subject, scale), _kept_rain(subject, known)
    if params is None or fallen is None or "units" not in subject.fitted["recent_pr"].attrs:
        return None
    season = (subject.steps.season[row] + lead) % steps.per_year
    total = gd.inverse(subject.scheme.threshold, params.isel({subject.season_dim: [season]}))
    total = total.squeeze([dim for dim in total.dims if dim not in subject.region.cells.dims])
    return (subject.region.flat(total) - fallen).clip(0)


def recovered_inputs(subject: Subject, stop: int) -> tuple[xr.Dataset, dict[str, Any]] | None:
    """The rain before row `stop` from a stored SPI-1, and the options that it was fitted with.

    An extreme that was held at the clip comes back milder, so it serves only to train an outlook.
    None if a season with too little rain for SPI-1 would leave gaps in longer windows.
    """
    if (params := _parameters(subject, 1)) is None or not _all_fitted(params):
        return None
    from gridrought.indices.fitting import saved_index

    spi, kept = subject.record(1, stop), subject.fitted["recent_pr"]
    with uncounted():
        pr = gd.inverse(spi, params.chunk() if spi.chunks else params).astype(np.float32)
    recent = (kept.chunk() if spi.chunks else kept).reindex(
        {_RECENT: numbered(subject.steps[:stop])}
    )
    recent = recent.drop_vars(_RECENT).rename({_RECENT: subject.dim})
    pr = pr.drop_vars("scale", errors="ignore").where(recent.isnull(), recent)
    # The index's fit has been undone. One that made the rain itself, such as a merge's, has not.
    pr.attrs = {name: kept.attrs[name] for name in kept.attrs.keys() & {"units", "cell_methods"}}
    if seen := StoreRecipe.of(subject.fitted).inputs.get("pr", {}).get(FITTED_THROUGH):
        pr.attrs[FITTED_THROUGH] = seen
    return pr.to_dataset(name="pr"), saved_index(params).options
