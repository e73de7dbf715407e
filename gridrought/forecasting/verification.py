"""`verify`: the scores of a backtest's probabilities over zones, with intervals.

One pass sums everything by year, season and zone. Every score is a function of those sums, so
resampling the years costs a matrix product.
"""

import functools
from collections.abc import Hashable, Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from gridrought.cube.grid import find_lat_lon, grid_of
from gridrought.cube.tally import count
from gridrought.errors import InputError, OptionError, choose, listed
from gridrought.forecasting.backtest import BASELINES, COMPARED, SKILLS
from gridrought.indices.classes import SCHEMES
from gridrought.records.arrays import ratio_or_nan
from gridrought.records.inputs import public
from gridrought.records.options import check_count, check_number
from gridrought.records.provenance import provenance, scales_of
from gridrought.records.steps import STEPS_PER_YEAR
from gridrought.records.timeaxis import time_dim
from gridrought.spatial.zones import Zones, zone_weights

if TYPE_CHECKING:
    from scipy.sparse import csr_array

CHOICE_DIMS = ("model", "scale", "lead")
SEASONS = {
    "quarter": ("DJF", "MAM", "JJA", "SON"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "none": (),
}
_THRESHOLDS, _BINS = 100, 10  # of the ROC curve; of reliability and of ranks
_SAME = 0.005  # probabilities that differ by no more than their interpolation
_FEWEST_YEARS = 5  # for an interval
# Along the last axis of the sums. A baseline is compared on the forecasts that both made.
_SIZES = {"roc_forecasts": _THRESHOLDS, "roc_events": _THRESHOLDS}
_SIZES |= dict.fromkeys(["forecasts", "events", "probabilities", "ranks"], _BINS)
_SIZES |= {"n": 1, "inside": 1, "losses": 3, "ours": 9, "theirs": 9}
_EDGES = np.cumsum(list(_SIZES.values()))
_DESCRIBED = {
    "crps": ((), "Continuous ranked probability score"),
    "rmse": ((), "Root mean squared error"),
    "brier": ((), "Brier score: reliability - resolution + uncertainty"),
    "reliability": ((), "Part of the Brier score from miscalibration; 0 is best"),
    "resolution": ((), "Part of the Brier score saved by telling cases apart"),
    "uncertainty": ((), "Brier score of the observed frequency"),
    "roc_area": ((), "Area under the ROC curve; 0.5 is no skill"),
    "coverage": ((), "Share of outcomes between the outermost quantiles"),
    "base_rate": ((), "Share of outcomes in drought"),
    "skill": (("baseline",), "1 - MSE / MSE of the baseline"),
    "crps_skill": (("baseline",), "1 - CRPS / CRPS of the baseline"),
    "brier_skill": (("baseline",), "1 - Brier score / Brier score of the baseline"),
    "observed_frequency": (("bin",), "Share of droughts after the forecasts in the bin"),
    "rank_histogram": (("rank",), "Share of outcomes in each tenth of the members"),
    "forecast_probability": (("bin",), "Mean of the drought probabilities in the bin"),
    "forecast_share": (("bin",), "Share of the forecasts in the bin"),
    "hit_rate": (("threshold",), "Share of droughts with at least this probability"),
    "false_alarm_rate": (("threshold",), "Share of other outcomes with at least this probability"),
}
_WITHOUT_INTERVALS = ("forecast_probability", "forecast_share", "hit_rate", "false_alarm_rate")
_WITH_INTERVALS = [name for name in _DESCRIBED if name not in _WITHOUT_INTERVALS]


def checked_backtest(backtest: xr.Dataset, names: Sequence[str]) -> tuple[Hashable, list[Hashable]]:
    """The dimension of time and those of the cells, if `backtest` has these variables."""
    absent = [n for n in names if not isinstance(backtest, xr.Dataset) or n not in backtest]
    if absent or "scheme" not in backtest.attrs:
        raise InputError(
            f"This needs the whole result of gd.backtest, and got data without its "
            f"{listed(absent) or 'attributes'}. Run it again, and keep it as .nc or .zarr."
        )
    dim, observed = time_dim(backtest), backtest["observed"]
    if find_lat_lon(observed) is not None:
        return dim, list(grid_of(observed).dims)
    return dim, [own for own in observed.dims if own not in (dim, *CHOICE_DIMS)]


def on_common_climatology(
    probability: np.ndarray, usual: np.ndarray, typical: np.ndarray | float
) -> np.ndarray:
    """Probabilities as if the climatology of every fit had the `typical` chance, not its `usual`.

    A fit without one year has a usual chance that depends on that year, and so leaks it. Ranks
    would find skill, or its opposite, in a forecast that is nothing but climatology.
    """
    is_usual = abs(probability - usual) < _SAME
    usual, typical = usual.clip(0.001, 0.999), np.clip(typical, 0.001, 0.999)
    weight = probability * (1 - usual) * typical
    return np.where(
        is_usual, typical, weight / (weight + (1 - probability) * usual * (1 - typical))
    )


def _parts(sums: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(_SIZES, np.split(sums, _EDGES[:-1], axis=-1), strict=True))


def _losses(forecast: np.ndarray, observed: np.ndarray, is_drought: np.ndarray) -> np.ndarray:
    predicted, crps, probability = forecast
    return np.stack([(predicted - observed) ** 2, crps, (probability - is_drought) ** 2])


def _step_sums(
    values: np.ndarray,
    areas: "csr_array",
    threshold: float,
    leaves_years_out: bool,
    out: np.ndarray,
) -> None:
    """Add the `values` (variables, cells) of one step and lead to `out` (zones, sums).

    With `leaves_years_out`, each year has a fit without it.
    """
    observed, rank, is_inside = values[:3]
    forecast, baselines = values[3:6], values[6:].reshape(len(COMPARED), len(BASELINES), -1)
    is_drought, sums = observed <= threshold, _parts(out)
    losses = _losses(forecast, observed, is_drought)
    is_used = np.isfinite(losses).all(axis=0)
    others = _losses(baselines, observed, is_drought)
    is_shared = is_used & np.isfinite(others).all(axis=0)
    totals = {
        "inside": np.where(is_used, is_inside, 0)[None],
        "losses": np.where(is_used, losses, 0),
        "ours": np.where(is_shared, losses[:, None], 0).reshape(9, -1),
        "theirs": np.where(is_shared, others, 0).reshape(9, -1),
    }
    for name, rows in totals.items():
        sums[name] += areas @ rows.T
    pairs = areas.tocoo()
    is_kept = is_used[pairs.col]
    zone, cell, weight = pairs.row[is_kept], pairs.col[is_kept], pairs.data[is_kept]
    row = COMPARED.index("drought_probability")
    ranked = probability = forecast[row, cell].astype(np.float64)
    if leaves_years_out:
        usual = baselines[row, BASELINES.index("climatology"), cell]
        ranked = on_common_climatology(probability, usual, NormalDist().cdf(threshold))
    for name, place, amount in [
        ("roc_forecasts", ranked, weight),
        ("roc_events", ranked, weight * is_drought[cell]),
        ("forecasts", probability, weight),
        ("events", probability, weight * is_drought[cell]),
        ("probabilities", probability, weight * probability),
        ("ranks", rank[cell], weight),
        ("n", np.zeros(len(cell)), None),
    ]:
        size = _SIZES[name]
        bins = zone * size + (place * size).astype(int).clip(0, size - 1)
        sums[name] += np.bincount(bins, amount, len(out) * size).reshape(-1, size)


def _block_sums(
    block: np.ndarray,
    *,
    areas: "csr_array",
    groups: np.ndarray,
    threshold: float,
    leaves_years_out: bool,
    block_info: Any,
) -> np.ndarray:
    """From (variables, choices, time, *cells) to (1, choices, 1, ..., groups, zones, sums)."""
    (_, _, (first, _), *box), shape = block_info[0]["array-location"], block_info[0]["shape"][3:]
    cells = np.arange(int(np.prod(shape))).reshape(shape)[tuple(slice(*side) for side in box)]
    areas, values = areas[:, np.ravel(cells)], block.reshape(*block.shape[:3], -1)
    out = np.zeros((block.shape[1], groups.max() + 1, areas.shape[0], _EDGES[-1]))
    for choice, step in np.ndindex(block.shape[1:3]):
        sums = out[choice, groups[first + step]]
        _step_sums(values[:, choice, step], areas, threshold, leaves_years_out, sums)
    return out.reshape(1, len(out), *[1] * (block.ndim - 2), *out.shape[1:])


def _sums(
    backtest: xr.Dataset, dims: list[list[Hashable]], areas: "csr_array", groups: np.ndarray
) -> np.ndarray:
    """(choices, groups, zones, sums), where `dims` are those of choices, time and cells."""
    import dask.array as da

    observed, quantiles = backtest["observed"], backtest["quantiles"]
    low, high = (quantiles.sel(level=end(quantiles["level"].values)) for end in (min, max))
    is_inside = (observed >= low) & (observed <= high)
    arrays = [observed, backtest["rank"], is_inside, *(backtest[name] for name in COMPARED)]
    arrays += [backtest[f"baseline_{n}"].sel(baseline=b) for n in COMPARED for b in BASELINES]
    choices, (time,), cells = dims
    whole = dict.fromkeys(choices, -1)
    rows = [own.variable.transpose(*choices, time, *cells).astype("f4") for own in arrays]
    rows = [own.chunk(whole if own.chunks else whole | {time: "auto"}) for own in rows]
    stacked = da.stack([own.data.reshape(-1, *own.shape[len(choices) :]) for own in rows])
    stacked = stacked.rechunk({0: -1, 1: -1, 2: "auto"})
    own = (groups.max() + 1, areas.shape[0], int(_EDGES[-1]))
    threshold = SCHEMES[backtest.attrs["scheme"]].threshold
    blocks = stacked.map_blocks(
        _block_sums,
        areas=areas,
        groups=groups,
        threshold=threshold,
        leaves_years_out=backtest.attrs.get("uses_later_years") == "yes",
        chunks=(1, stacked.shape[1], *[1] * (stacked.ndim - 2), *own),
        new_axis=list(range(stacked.ndim, stacked.ndim + 3)),
        meta=np.empty((0,) * (stacked.ndim + 3)),
    )
    return blocks.sum(axis=(0, *range(2, stacked.ndim))).compute()


def _scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Every score, from sums along the last axis."""
    s, shape = _parts(sums), sums.shape[:-1]
    total = s["forecasts"].sum(axis=-1, keepdims=True)
    mse, crps, brier = np.moveaxis(s["losses"] / total, -1, 0)
    base = s["events"].sum(axis=-1) / total[..., 0]
    forecasts, events = s["forecasts"], s["events"]
    reliability = np.nansum((s["probabilities"] - events) ** 2 / forecasts, axis=-1) / total[..., 0]

    def at_least(counts: np.ndarray) -> np.ndarray:
        above = np.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]
        return np.concatenate([above, np.zeros_like(total)], axis=-1) / above[..., :1]

    hits, alarms = at_least(s["roc_events"]), at_least(s["roc_forecasts"] - s["roc_events"])
    skills = (1 - ratio_or_nan(s["ours"], s["theirs"])).reshape(*shape, 3, 3)
    return {
        "crps": crps,
        "rmse": np.sqrt(mse),
        "brier": brier,
        "reliability": reliability,
        # With the terms from within each bin, so that the parts add up (Stephenson et al. 2008).
        "resolution": base * (1 - base) + reliability - brier,
        "uncertainty": base * (1 - base),
        "roc_area": -np.trapezoid(hits, alarms, axis=-1),
        "coverage": (s["inside"] / total)[..., 0],
        "base_rate": base,
        **{name: skills[..., row, :] for row, name in enumerate(SKILLS.values())},
        "observed_frequency": events / forecasts,
        "rank_histogram": s["ranks"] / total,
        "forecast_probability": s["probabilities"] / forecasts,
        "forecast_share": forecasts / total,
        "hit_rate": hits,
        "false_alarm_rate": alarms,
    }


def _with_intervals(
    yearly: np.ndarray, block: int, level: float, resamples: int, seed: int
) -> dict[str, np.ndarray]:
    """The scores of sums (years, sums). The same seed draws the same years for every model.

    They are drawn in runs of `block`, since a longer window ties that many together.
    """
    yearly = yearly[_parts(yearly)["n"][:, 0] > 0]
    years, total = len(yearly), yearly.sum(axis=0)
    found = _scores(total) | {"n": _parts(total)["n"][0], "years": np.array(years)}
    draws = np.full((1, years), np.nan)
    if years >= _FEWEST_YEARS * block:
        rng, shares = np.random.default_rng(seed), [1 / years] * years
        firsts = rng.multinomial(round(years / block), shares, resamples)
        draws = np.sum([np.roll(firsts, later, axis=1) for later in range(block)], axis=0)
    again = _scores(draws @ yearly)
    for name in _WITH_INTERVALS:
        ordered = np.sort(again[name], axis=0)  # a draw without a drought has no score, and is last
        last = np.isfinite(ordered).sum(axis=0, keepdims=True) - 1
        for side, share in {"lower": (1 - level) / 2, "upper": (1 + level) / 2}.items():
            row = np.round(share * last).astype(int).clip(0)
            found[f"{name}_{side}"] = np.take_along_axis(ordered, row, axis=0)[0]
    return found


def _areas(
    observed: xr.DataArray, cells: list[Hashable], zones: Zones | None, name_column: str | None
) -> tuple["csr_array", np.ndarray | None]:
    from scipy.sparse import csr_array

    if zones is not None:
        areas, _, names = zone_weights(zones, observed, name_column=name_column)
        return areas, names
    if cells and find_lat_lon(observed) is not None:
        return csr_array(grid_of(observed).weights().reshape(1, -1)), None
    return csr_array(np.ones((1, int(np.prod([observed.sizes[dim] for dim in cells]))))), None


def _years_in_window(backtest: xr.Dataset, choices: list[Hashable]) -> list[int]:
    """For each combination of `choices`."""
    scale = backtest["scale"].variable if "scale" in backtest.coords else backtest.attrs["scale"]
    each = xr.Variable(choices, np.zeros([backtest.sizes[dim] for dim in choices], int)) + scale
    return (-(-each.values.ravel() // STEPS_PER_YEAR[backtest.attrs["freq"]])).tolist()


@public()
def verify(
    backtest: xr.Dataset,
    *,
    zones: Zones | None = None,
    name_column: str | None = None,
    seasons: str = "quarter",
    level: float = 0.9,
    resamples: int = 1000,
    seed: int = 0,
) -> xr.Dataset:
    """Verify a backtest: reliability, ROC, Brier score, CRPS and ranks, by lead, season and zone.

    Cells count by their area. The event is an index at or below the threshold of the backtest's
    scheme: -1 for "mckee" and -0.8 for "usdm".

    Parameters
    ----------
    backtest : Dataset
        The result of `gd.backtest`, of one model or of a list.
    zones : path, GeoDataFrame, dict or DataArray, optional
        Given as for `gd.zonal_mean`. By default all cells together, without a `zone` dimension.
    name_column : str, optional
        The column that names the polygons.
    seasons : str
        Beside the season "all", score each "quarter" or "month" of the valid time, or "none".
    level : float
        The confidence of the intervals, which come from resampling whole years.
    resamples : int
        The number of those draws.

    Returns
    -------
    Dataset
        By `season`, and by the backtest's `model`, `scale` and `lead`: `crps`, `rmse`, `brier` with
        its `reliability`, `resolution` and `uncertainty`, `roc_area`, `coverage`, `base_rate`, and
        by `baseline` the three skills. The reliability diagram along `bin`, the ROC curve along
        `threshold`, and `rank_histogram`. Scores have a `*_lower` and `*_upper`. Computed at once.

    References
    ----------
    Murphy (1973), J. Appl. Meteor. 12, 595, for the parts of the Brier score, as completed by
    Stephenson, Coelho and Jolliffe (2008), Wea. Forecasting 23, 752.

    Examples
    --------
    >>> import gridrought as gd
    >>> scores = gd.verify(gd.backtest(gd.sample().pr, scale=3, lead=[1, 2]))
    >>> scores.roc_area.dims
    ('lead', 'season')
    """
    baselines = [f"baseline_{name}" for name in COMPARED]
    needed = ["observed", "rank", "quantiles", *COMPARED, *baselines]
    dim, cells = checked_backtest(backtest, needed)
    if backtest.sizes.get("baseline") != 3 or "level" not in backtest.dims:
        raise InputError(
            "Verification needs all the baselines and quantiles. Select them after it."
        )
    if not scales_of(backtest):
        raise InputError("The backtest does not state its scale. Select one without drop=True.")
    if not 0 < check_number("level", level) < 1:
        raise OptionError(f"level={level!r} is not allowed. Use a share such as 0.9.")
    names = SEASONS[choose("seasons", seasons, SEASONS)]
    resamples, seed = check_count("resamples", resamples, 20, 100_000), check_count("seed", seed, 0)
    observed, dates = backtest["observed"], backtest[dim].dt
    choices = [own for own in observed.dims if own not in (dim, *cells)]
    areas, zone_names = _areas(observed, cells, zones, name_column)
    # December goes with the winter that follows it.
    month = dates.year.values * 12 + dates.month.values - (0 if seasons == "quarter" else 1)
    parts = max(len(names), 1)
    groups = month * parts // 12 - month.min() // 12 * parts
    sums = _sums(backtest, [choices, [dim], cells], areas, groups)
    sums = np.pad(sums, [(0, 0), (0, -sums.shape[1] % parts), (0, 0), (0, 0)])
    sums = sums.reshape(len(sums), -1, parts, *sums.shape[2:])
    sums = np.concatenate([sums.sum(axis=2, keepdims=True), sums[:, :, : len(names)]], axis=2)
    if not _parts(sums)["n"].any():
        raise InputError("The backtest has no forecast with an outcome. Its `status` says why.")
    count(
        np.sum(_parts(sums[:, :, 0].sum(axis=1))["n"] == 0),
        "Models, leads or zones without any forecast have missing scores: {n}.",
    )
    judge = functools.partial(_with_intervals, level=level, resamples=resamples, seed=seed)
    blocks = _years_in_window(backtest, choices)
    with np.errstate(invalid="ignore", divide="ignore"):
        cases = np.ndindex(sums[:, 0, ..., 0].shape)
        found = [judge(sums[c, :, s, z], blocks[c]) for c, s, z in cases]
    count(
        sum(own["years"] > 0 and np.isnan(own["crps_lower"]) for own in found),
        f"Scores from fewer than {_FEWEST_YEARS} years, or windows if those are longer, have no "
        "interval: {n}.",
    )
    sizes = {own: observed.sizes[own] for own in choices} | {"season": len(names) + 1}
    sizes |= {} if zone_names is None else {"zone": len(zone_names)}
    result = _labelled(found, sizes, level)
    coords = {
        name: own for name, own in backtest.coords.items() if name in (*choices, *CHOICE_DIMS)
    }
    coords |= {"season": ["all", *names], "baseline": list(BASELINES)}  # type: ignore[dict-item]
    result = result.assign_coords(coords | ({} if zone_names is None else {"zone": zone_names}))
    return result.assign_attrs(backtest.attrs | provenance(backtest), confidence_level=level)


def _labelled(
    found: list[dict[str, np.ndarray]], sizes: dict[Hashable, int], level: float
) -> xr.Dataset:
    described = _DESCRIBED | {"n": ((), "Forecasts verified"), "years": ((), "Years verified")}
    for name in _WITH_INTERVALS:
        for side in ("lower", "upper"):
            text = f"{side.capitalize()} end of the {level:.0%} interval of {name}"
            described[f"{name}_{side}"] = _DESCRIBED[name][0], text
    variables = {}
    for name, (dims, text) in described.items():
        values = np.array([own[name] for own in found], "i8" if name in ("n", "years") else "f8")
        values = values.reshape((*sizes.values(), *values.shape[1:]))
        variables[name] = (*sizes, *dims), values, {"long_name": text, "units": "1"}
    middles = (np.arange(_BINS) + 0.5) / _BINS
    return xr.Dataset(
        variables,
        {"bin": middles, "rank": middles, "threshold": np.arange(_THRESHOLDS + 1) / _THRESHOLDS},
    )
