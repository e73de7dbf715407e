"""`trigger`: the probability at which to act, and how acting on it would have turned out."""

import numpy as np
import xarray as xr

from gridrought.cube.grid import find_lat_lon, grid_of
from gridrought.cube.tally import count
from gridrought.errors import InputError
from gridrought.forecasting.anomalies import ratio_or_zero
from gridrought.forecasting.verification import CHOICE_DIMS, checked_backtest, on_common_climatology
from gridrought.indices.seasons import Seasons
from gridrought.records.arrays import quantiles, ratio_or_nan
from gridrought.records.flags import flag_attrs
from gridrought.records.inputs import public
from gridrought.records.options import check_alpha, check_number, plain
from gridrought.records.periods import MIN_YEARS
from gridrought.records.provenance import made_with, provenance
from gridrought.records.timeaxis import dated_dims, read_time
from gridrought.spatial.zones import Zones, zonal_mean

OUTCOMES = ("no_forecast", "correct_rejection", "false_alarm", "miss", "hit")
_BASELINE_PROBABILITY = "baseline_drought_probability"
_DESCRIBED = {
    "threshold": "Act when the zone's mean drought probability is above this",
    "has_skill": "1 where the trigger does better than chance",
    "years": "Years with a forecast",
    "hits": "Bad years with an action",
    "misses": "Bad years without one",
    "false_alarms": "Other years with an action",
    "hit_rate": "Hits among the bad years",
    "false_alarm_ratio": "False alarms among the actions",
    "action_return_period": "Years for each action",
    "correlation": "Rank correlation of the probability with dryness",
    "p_value": "Chance of such a correlation without skill, adjusted for the number of triggers",
    "probability": "The zone's mean drought probability",
    "observed": "The zone's mean index",
    "threshold_without_year": "The threshold as chosen from the other years",
}


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    return quantiles(values, [share], weibull=True)[..., 0]


def _association(probability: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Spearman's correlation of high probabilities with low indices, and its one-sided p-value."""
    from scipy import stats

    size = np.isfinite(observed).sum(axis=-1)
    ranks = (stats.rankdata(x, axis=-1, nan_policy="omit") for x in (probability, -observed))
    a, b = (np.nan_to_num(own - (size[..., None] + 1) / 2) for own in ranks)
    r = ratio_or_zero((a * b).sum(axis=-1), np.sqrt((a * a).sum(axis=-1) * (b * b).sum(axis=-1)))
    freedom = (size - 2).clip(1)
    p = stats.t.sf(r * np.sqrt(freedom / (1 - r**2).clip(1e-12)), freedom)
    p[size > 0] = stats.false_discovery_control(p[size > 0])
    return r, p


def _trigger_scores(
    probability: np.ndarray, observed: np.ndarray, period: float, event: float | None, alpha: float
) -> dict[str, np.ndarray]:
    """From arrays with the years last."""
    is_known = np.isfinite(observed)
    limit = _quantile(observed, 1 / period)[..., None] if event is None else event
    others = (np.delete(probability, year, axis=-1) for year in range(probability.shape[-1]))
    without = np.stack([_quantile(own, 1 - 1 / period) for own in others], axis=-1)
    is_bad, acts = observed <= limit, probability > without
    years, bad, actions, hits = (x.sum(axis=-1) for x in (is_known, is_bad, acts, is_bad & acts))
    correlation, p_value = _association(probability, observed)
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "threshold": _quantile(probability, 1 - 1 / period),
            "has_skill": ((p_value < alpha) & (hits * years > bad * actions)).astype(np.int8),
            "years": years,
            "hits": hits,
            "misses": bad - hits,
            "false_alarms": actions - hits,
            "hit_rate": hits / bad,
            "false_alarm_ratio": 1 - hits / actions,
            "action_return_period": ratio_or_nan(years, actions),
            "correlation": np.where(years > 0, correlation, np.nan),
            "p_value": np.where(years > 0, p_value, np.nan),
            "outcome": np.where(is_known, 1 + acts + 2 * is_bad, 0).astype(np.int8),
            "probability": probability,
            "observed": observed,
            "threshold_without_year": np.where(is_known, without, np.nan),
        }


def _zone_means(data: xr.Dataset, zones: Zones | None, name_column: str | None) -> xr.Dataset:
    """By area. Cells that have no places count equally."""
    cells = [dim for dim in data.dims if dim not in (*CHOICE_DIMS, *dated_dims(data))]
    if zones is None and (not cells or find_lat_lon(data) is None):
        return data.mean(cells) if cells else data
    return zonal_mean(data, zones, name_column=name_column)


@public()
def trigger(
    backtest: xr.Dataset,
    *,
    zones: Zones | None = None,
    name_column: str | None = None,
    return_period: float = 5,
    event: float | None = None,
    alpha: float = 0.05,
    outlook: xr.Dataset | None = None,
) -> xr.Dataset:
    """Find the drought probability at which to act, for each zone, month and lead.

    The threshold is the one that the zone's mean probability passes once in `return_period` years.
    Each year is judged by a threshold from the other years alone. This follows the practice of IRI
    and of WFP's anticipatory action.

    Parameters
    ----------
    backtest : Dataset
        The result of `gd.backtest`. With validation="leave-year-out" it has the most years.
    zones : path, GeoDataFrame, dict or DataArray, optional
        Given as for `gd.zonal_mean`. By default all cells together, without a `zone` dimension.
    name_column : str, optional
        The column that names the polygons.
    return_period : float
        Act once in this many years. The backtest must have twice as many, and at least 10.
    event : float, optional
        A year is bad if the zone's mean index is at or below this. By default the bad years are
        the driest one in `return_period`.
    alpha : float
        The share of false discoveries that is allowed among the triggers said to have skill.
    outlook : Dataset, optional
        A result of `gd.forecast` with the backtest's options, to be set against the triggers.

    Returns
    -------
    Dataset
        By the `month` in which the index's window ends, `zone`, and the backtest's `lead`:
        `threshold`, `has_skill`, `hits`, `misses`, `false_alarms`, `hit_rate`, `false_alarm_ratio`,
        `action_return_period`, `correlation` and `p_value`. Also by `year`: `outcome`,
        `probability`, `observed` and `threshold_without_year`. With an outlook, by zone and lead:
        `outlook_probability`, `outlook_threshold`, and `act` where a trigger with skill is passed.
        Computed at once.

    Examples
    --------
    >>> import gridrought as gd
    >>> test = gd.backtest(gd.sample().pr, scale=3, lead=[1, 2], train=0.5)
    >>> gd.trigger(test, return_period=5).threshold.dims
    ('lead', 'month')
    """
    dim, _ = checked_backtest(backtest, ["drought_probability", "observed", _BASELINE_PROBABILITY])
    period, alpha = check_number("return_period", return_period, 1.5, 100), check_alpha(alpha)
    event = None if event is None else check_number("event", event, -8, 8)
    pairs = backtest[["drought_probability", "observed"]]
    if "climatology" not in backtest.indexes.get("baseline", ()):
        raise InputError("A trigger needs the backtest's baselines. Pass it with all of them.")
    pairs["usual"] = backtest[_BASELINE_PROBABILITY].sel(baseline="climatology", drop=True)
    pairs = pairs.where(pairs["drought_probability"].notnull() & pairs["observed"].notnull())
    pairs = _zone_means(pairs, zones, name_column)
    means, axis = read_time(pairs.compute().to_dataarray().transpose("variable", ..., dim))
    steps, position = axis.locate(backtest.attrs["freq"])
    seasons, needed = Seasons(steps), max(MIN_YEARS, int(np.ceil(2 * period)))
    table = np.full((*means.shape[:-1], seasons.count, len(seasons.years)), np.nan)
    table.reshape(*means.shape[:-1], -1)[..., seasons.slot[position]] = means.values
    years = np.isfinite(table[0]).sum(axis=-1)
    if years.max() < needed:
        raise InputError(
            f"The backtest has {years.max()} years of forecasts, and return_period={period:g} "
            f"needs {needed}. Use a shorter one, or test more years: leave-year-out tests all."
        )
    table[:, years < needed] = np.nan
    count(
        np.sum((years > 0) & (years < needed)),
        f"Triggers with fewer than {needed} years of forecasts are left missing: {{n}}.",
    )
    probability, observed, usual = table
    if backtest.attrs.get("uses_later_years") == "yes":
        typical = ratio_or_zero(np.nansum(usual, axis=-1), np.isfinite(usual).sum(axis=-1))
        probability = on_common_climatology(probability, usual, typical[..., None])
    found = _trigger_scores(probability, observed, period, event, alpha)
    count(
        np.sum((years >= needed) & (found["has_skill"] == 0)),
        f"{{n}} of {np.sum(years >= needed):,} triggers show no skill: acting on them is not known "
        "to beat acting at random. `has_skill` marks the others.",
    )
    dims = (*means.dims[1:-1], seasons.dim, "year")
    attrs = {name: {"long_name": text, "units": "1"} for name, text in _DESCRIBED.items()}
    attrs["outcome"] = flag_attrs("Outcome of acting on the trigger", OUTCOMES)
    result = xr.Dataset(
        {name: (dims[: own.ndim], own, attrs[name]) for name, own in found.items()},
        {n: own for n, own in means.coords.items() if not {"variable", dim} & set(own.dims)},
        backtest.attrs | provenance(backtest),
    )
    labels = {seasons.dim: np.arange(1, seasons.count + 1, dtype=np.int32), "year": seasons.years}
    bad = f"the driest 1 in {period:g}" if event is None else f"an index of {event:g} or less"
    result = result.assign_coords(labels).assign_attrs(
        return_period=period, bad_years=bad, extent=_extent(backtest["observed"])
    )
    if outlook is None:
        return result
    return _with_outlook(result, outlook, seasons.dim, zones, name_column)


def _with_outlook(
    result: xr.Dataset,
    outlook: xr.Dataset,
    season_dim: str,
    zones: Zones | None,
    name_column: str | None,
) -> xr.Dataset:
    """The triggers, with `act` and the outlook's values on their zones, models and leads."""
    now = _is_triggered(result, outlook, season_dim, zones, name_column)
    now = now.expand_dims(
        [dim for dim in CHOICE_DIMS if dim in result.dims and dim not in now.dims]
    )
    now = now.assign(act=now["act"].where((now["probability"] + now["threshold"]).notnull()))
    now["outlook_season"] = now[season_dim].variable
    now = now.reset_coords(drop=True)
    asked = {dim: now[dim] for dim in ("model", "scale") if dim in now.dims}
    now = now.reindex_like(result)
    count(
        int(now["act"].sel(asked).isnull().sum()),
        "The outlook has no forecast, or there is no trigger, for some zones or leads. `act` is "
        "missing for them: {n}.",
    )
    return result.assign(
        outlook_probability=now["probability"],
        outlook_threshold=now["threshold"],
        outlook_season=now["outlook_season"].drop_attrs(),
        act=now["act"].astype(np.float32).drop_attrs().assign_attrs(long_name="1 where to act now"),
    ).assign_attrs(outlook_origin=str(outlook["origin"].values)[:10])


def _extent(data: xr.DataArray) -> str:
    return "no places" if find_lat_lon(data) is None else grid_of(data).extent()


def _is_triggered(
    triggers: xr.Dataset,
    outlook: xr.Dataset,
    season_dim: str,
    zones: Zones | None,
    name_column: str | None,
) -> xr.Dataset:
    """Set a result of `gd.forecast` against triggers that were found for the same `zones`.

    The result has each zone's `probability`, its `threshold` and `has_skill`, and `act`, which
    needs both.
    """
    if (
        not isinstance(outlook, xr.Dataset)
        or "valid_time" not in outlook.coords
        or "drought_probability" not in outlook
    ):
        raise InputError("The outlook is not a result of gd.forecast. Give one, whole.")
    for name in ("index", "scale", "freq", "scheme", "model", "ensemble", "predictors"):
        theirs, ours = triggers.attrs.get(name), outlook.attrs.get(name)
        if None not in (theirs, ours) and theirs != ours:
            raise InputError(
                f"The triggers are for {name} {theirs!r}, and the forecast has {ours!r}. Use one."
            )
    extent = _extent(outlook["drought_probability"])
    if triggers.attrs.get("extent", extent) != extent:
        raise InputError(
            f"The triggers are for {triggers.attrs['extent']}, and the forecast for {extent}. Make "
            "both on the same cells."
        )
    if "lead" in outlook.dims and (shared := np.isin(outlook["lead"], triggers["lead"])).any():
        outlook = outlook.isel(lead=shared)
    for dim in CHOICE_DIMS:  # triggers of a single choice judge that part of the outlook
        label = made_with(triggers, dim)
        if dim in outlook.dims and dim not in triggers.dims and np.isin(label, outlook[dim]):
            outlook = outlook.sel({dim: plain(label)})
    if ("zone" in triggers.coords) != (zones is not None):
        raise InputError("Give the zones that the triggers were found for, or none for neither.")
    means = _zone_means(outlook[["drought_probability"]], zones, name_column)
    probability = means["drought_probability"].compute()
    valid = np.atleast_1d(outlook["valid_time"].values)
    rows, axis = read_time(xr.DataArray(np.arange(len(valid)), {"time": valid}))
    steps, position = axis.locate(outlook.attrs["freq"])
    seasons = steps.season[position][np.argsort(rows.values)] + 1  # in the order of the leads
    season = outlook["valid_time"].copy(data=seasons.reshape(outlook["valid_time"].shape))
    own = triggers[["threshold", "has_skill"]]
    for dim in CHOICE_DIMS:
        label = made_with(outlook, dim)
        has = made_with(own, dim)
        if not np.isin(label, has).all():
            raise InputError(f"The triggers have no {dim} {np.ravel(label).tolist()}. Backtest it.")
        own = own.sel({dim: label}) if dim in own.dims else own
    own = own.sel({season_dim: season})
    return own.assign(
        probability=probability, act=(probability > own["threshold"]) & (own["has_skill"] == 1)
    )
