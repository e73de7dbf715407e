"""An outlook from an index alone, for where `gd.forecast` has no raw data or does not know it.

In each cell and season, the index some steps later is regressed on its present value. The chance
of drought is that of a normal distribution with the regression's error of prediction.
"""

import functools

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.cube.tally import uncounted
from gridrought.indices.classes import Scheme
from gridrought.records.arrays import ratio_or_nan
from gridrought.records.missing import without_codes
from gridrought.report.subject import Subject

_LEAST_PAIRS = 10


def _chances(before: np.ndarray, after: np.ndarray, now: np.ndarray, limit: float) -> np.ndarray:
    """That what follows `now` is below `limit`, given past pairs. Years are the second axis."""
    from scipy.special import ndtr

    total = functools.partial(np.sum, axis=1, keepdims=True)
    is_pair = ~np.isnan(before + after)
    pairs = np.where(total(is_pair) >= _LEAST_PAIRS, total(is_pair), np.nan)
    x0, y0 = (total(values, where=is_pair) / pairs for values in (before, after))
    x, y = np.where(is_pair, before - x0, 0), np.where(is_pair, after - y0, 0)
    spread = np.where(total(x * x) > 0, total(x * x), np.inf)
    slope = (total(x * y) / spread).clip(0)  # a dry spell that brings a wet one is mere chance
    scatter = total((y - slope * x) ** 2) / (pairs - 2)
    variance = scatter * (1 + 1 / pairs + (now - x0) ** 2 / spread)
    return ndtr(ratio_or_nan(limit - y0 - slope * (now - x0), np.sqrt(variance)))


def _outlook_tiles(
    scheme: Scheme,
    position: np.ndarray,
    seasons: np.ndarray,
    leads: list[int],
    trained: int,
    raw: Tiles,
) -> Tiles:
    """The test issues an outlook at each step from `trained` on, fitted to the steps before it."""
    sign, (n_tiles, _, lanes) = scheme.sign, raw["index"].shape
    index, limit = np.full((n_tiles, len(seasons), lanes), np.nan), sign * scheme.threshold
    index[:, position] = sign * raw["index"]
    is_dry = np.where(np.isnan(index), np.nan, index < limit if scheme.strict else index <= limit)
    usual = ratio_or_nan(np.nansum(is_dry, axis=1), np.isfinite(is_dry).sum(axis=1))[:, None]
    found: dict[str, list[np.ndarray]] = {
        "drought_probability": [],
        "brier": [],
        "baseline_brier": [],
    }
    for lead in leads:
        starts = np.arange(len(seasons) - lead)
        past = starts[seasons[starts] == seasons[-1]]
        chance = _chances(index[:, past], index[:, past + lead], index[:, -1:], limit)
        found["drought_probability"].append(chance[:, 0])
        tried = np.full_like(index, np.nan)
        for season in np.unique(seasons[starts[trained:]]):
            own = starts[seasons[starts] == season]
            past, later = own[own + lead < trained], own[own >= trained]
            tried[:, later + lead] = _chances(
                index[:, past], index[:, past + lead], index[:, later], limit
            )
        is_scored = ~np.isnan(tried + is_dry)
        for name, said in {"brier": tried, "baseline_brier": usual}.items():
            errors = np.sum((said - is_dry) ** 2, axis=1, where=is_scored)
            found[name].append(ratio_or_nan(errors, is_scored.sum(axis=1)))
    return {name: np.stack(parts, axis=1) for name, parts in found.items()}


def persistence(subject: Subject, row: int, leads: list[int], train: float) -> xr.Dataset:
    """The `drought_probability` at each lead after `row`, and its Brier scores after `train`."""
    steps, position = subject.timeline
    steps = steps[: position[row] + 1]
    trained = max(round(train * len(steps)), 1)
    compute = functools.partial(
        _outlook_tiles, subject.scheme, position[: row + 1], steps.season, leads, trained
    )
    outputs = dict.fromkeys(
        ["drought_probability", "brier", "baseline_brier"], Output({"lead": len(leads)})
    )
    with uncounted():
        index = without_codes(subject.record(subject.scales[0], row + 1))
        found = map_cells(compute, {"index": index}, outputs, core=[subject.dim]).compute()
    period = f"{steps.label(min(trained, len(steps) - 1))} to {steps.label(-1)}"
    return found.assign_coords(lead=leads).assign_attrs(test_period=period)
