"""How drought changes between two periods, or with global warming, in one run or an ensemble."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import xarray as xr

from gridrought.analysis.events import statistics_of
from gridrought.analysis.results import described, with_provenance
from gridrought.analysis.runs import EventOptions, EventSearch, Runs, search_for
from gridrought.analysis.series import held_seasons, read_series
from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.cube.tally import count, uncounted
from gridrought.errors import InputError, OptionError, advice, listed
from gridrought.records.arrays import quantiles
from gridrought.records.inputs import Data, public
from gridrought.records.missing import without_codes
from gridrought.records.options import check_count, check_list, check_number
from gridrought.records.periods import PeriodLike, read_period
from gridrought.records.provenance import fitted_through
from gridrought.records.steps import Steps
from gridrought.records.units import find_conversion

LEVELS, PREINDUSTRIAL, WINDOW, SPREAD = (1.5, 2.0, 3.0), (1850, 1900), 20, 0.8
MEASURES = {
    "frequency": "frequency",
    "events": "events_per_decade",
    "duration": "mean_duration",
    "severity": "severity",
    "volume": "volume",
}
_PARTS = {"reference": "In the reference period", "future": "In the future", "change": "Change"}
_LEAST_COVERAGE = 0.8  # of a period's steps; with fewer it would stand for other years


@dataclass(frozen=True)
class _Compare:
    """For tiles. The input "windows" has the first step of each future, and the one after it."""

    runs: Runs
    reference: tuple[int, int]
    measures: tuple[str, ...]

    def __call__(self, raw: Tiles) -> Tiles:
        series = self.runs.series(raw)[0]
        values = series.values

        def within(first: np.ndarray, stop: np.ndarray) -> Tiles:
            """The statistics of each cell's own steps, which are NaN where it has none."""
            rows = slice(
                int(np.fmin.reduce(first, None, initial=len(series.source))),
                int(np.fmax.reduce(stop, None, initial=0)),
            )
            source, steps = series.source[rows], np.arange(len(series.source))[rows, None]
            is_inside = (steps >= first[:, None]) & (steps < stop[:, None]) & (source >= 0)[:, None]
            own = np.where(is_inside, values[:, source], np.nan)
            part = series._replace(
                values=own, source=np.arange(len(source)), level_rows=series.level_rows[rows]
            )
            weights = None if self.runs.weights is None else self.runs.weights[rows]
            runs = replace(self.runs, weights=weights, season=self.runs.season[rows])
            found = runs.statistics(part)
            known = np.nan_to_num(found["assessed"]) * len(series.source)
            needed = _LEAST_COVERAGE * (stop - first)
            if (is_sparse := (known > 0) & (known < needed)).any():  # the record may be of summers
                is_held = held_seasons(series.known(is_sparse), self.runs.season)
                needed[is_sparse] *= is_held.mean(axis=1)
                is_sparse &= known < needed
            count(
                is_sparse.sum(),
                "Series that lack over a fifth of a period were left out of it: {n}.",
            )
            return {
                name: np.where(is_sparse, np.nan, found[MEASURES[name]]) for name in self.measures
            }

        windows = raw["windows"]
        before = within(*(np.full(windows[:, 0, 0].shape, end) for end in self.reference))
        after = [within(windows[:, n, 0], windows[:, n, 1]) for n in range(windows.shape[1])]
        found: Tiles = {}
        for name, reference in before.items():
            future = np.stack([own[name] for own in after], axis=1)
            parts = reference, future, future - reference[:, None]
            found |= {f"{name}_{part}": values for part, values in zip(_PARTS, parts, strict=True)}
        return found


@dataclass(frozen=True)
class _Summarize:
    """For tiles whose second axis is the members."""

    measures: tuple[str, ...]
    spread: float

    @np.errstate(invalid="ignore")  # cells in which no member has events
    def __call__(self, raw: Tiles) -> Tiles:
        members = {name: np.moveaxis(values, 1, -1) for name, values in raw.items()}
        found = {name: quantiles(values, [0.5])[..., 0] for name, values in members.items()}
        for name in self.measures:
            change, middle = members[f"{name}_change"], found[f"{name}_change"]
            ends = quantiles(change, [0.5 - self.spread / 2, 0.5 + self.spread / 2])
            agree = np.count_nonzero(np.sign(change) == np.sign(middle)[..., None], axis=-1)
            known = np.count_nonzero(~np.isnan(change), axis=-1)
            found |= {f"{name}_low": ends[..., 0], f"{name}_high": ends[..., 1]}
            found |= {f"{name}_agreement": agree / known, f"{name}_members": known}
        return found


def _span(option: str, period: PeriodLike, steps: Steps) -> tuple[int, int]:
    """The first step of a period that the data covers, and the one after its last."""
    read = read_period(option, period)
    inside = np.flatnonzero(read.holds(steps))
    first, last = (read.first or (steps.year[0],))[0], (read.last or (steps.year[-1],))[0]
    if first < steps.year[0] or last > steps.year[-1] or not len(inside):
        raise OptionError(
            f"{option}={period!r} is not covered by the data, which runs from {steps.label(0)} to "
            f"{steps.label(-1)}. Choose years within it."
        )
    return int(inside[0]), int(inside[-1]) + 1


def _yearly_warming(warming: Data, baseline: PeriodLike | None) -> xr.DataArray:
    """By `year`, with NaN for those that are not whole."""
    record = read_series(warming)
    steps, data = record.steps[record.position], without_codes(record.data).compute()
    data = data.reset_coords(drop=True)  # a member that was selected would relabel the result
    if to_celsius := find_conversion(str(data.attrs.get("units") or "K"), "tas"):
        data = data * to_celsius.factor
    by_year = data.assign_coords(year=(record.dim, steps.year)).groupby("year")
    fewest = min(steps.per_year, 360)
    yearly = by_year.mean().where(by_year.count() >= fewest)
    yearly = yearly.reindex(year=np.arange(steps.year[0], steps.year[-1] + 1))
    if baseline is not None:
        try:
            first, stop = _span("baseline", baseline, record.steps)
        except OptionError as error:
            raise OptionError(
                f"{error} If `warming` is already measured from the pre-industrial climate, pass "
                f"{advice(baseline=None)}."
            ) from None
        return yearly - yearly.sel(year=slice(*record.steps.year[[first, stop - 1]])).mean("year")
    if yearly.min() > 5:
        raise InputError(f"`warming` is never below {yearly.min().item():g}. Give a `baseline`.")
    return yearly


def _warming_windows(
    warming: xr.DataArray, levels: list[float], window: int, search: EventSearch
) -> xr.Dataset:
    """For each level, the `first_year` of the first years that are as warm, and their `windows`."""
    if extra := [dim for dim in warming.dims if dim not in ("year", *search.record.data.dims)]:
        raise InputError(
            f"`warming` varies along {listed(extra)}, and the index does not. Give one global mean "
            "for each member, as gd.zonal_mean makes it."
        )
    level = xr.DataArray(levels, {"warming_level": levels})
    is_reached = warming.rolling(year=min(window, warming.sizes["year"])).mean() >= level
    first = (is_reached.idxmax("year") - (window - 1)).where(is_reached.any("year"))
    years = search.own.steps.year
    is_covered = (first >= years[0]) & (first + window - 1 <= years[-1])
    # A first window that is warm enough already does not show when the level was passed.
    is_covered &= (first > warming.notnull().idxmax("year")) & (warming.sizes["year"] > window)
    if not is_covered.any():
        raise InputError(
            f"No run passes {listed(levels)} degrees of warming within the years of the index, "
            f"{years[0]} to {years[-1]}. Choose other levels."
        )
    for value, own in is_covered.groupby("warming_level"):
        count(
            (~own).sum().item(),
            f"Runs that do not pass {value:g} degrees within the index were left out there: {{n}}.",
        )
    first = first.where(is_covered)
    ends = first + xr.DataArray([0, window], dims="window_end")
    windows = ends.copy(data=np.searchsorted(years, ends.values)).where(is_covered)
    return xr.Dataset({"first_year": first, "windows": windows})


def _across(result: xr.Dataset, dim: Hashable, compare: _Compare, spread: float) -> xr.Dataset:
    levels = {d: n for d, n in result.sizes.items() if d == "warming_level"}
    outputs = {}
    for name, array in result.items():
        text = f"Median of the members. {array.attrs['long_name']}"
        own = {d: n for d, n in levels.items() if d in array.dims}
        outputs[str(name)] = described(text, array.attrs["units"], dims=own)
    for name in compare.measures:
        units = result[f"{name}_change"].attrs["units"]
        for part, share in {"low": 0.5 - spread / 2, "high": 0.5 + spread / 2}.items():
            text = f"Change in {name} that {100 * share:g} % of the members stay below"
            outputs[f"{name}_{part}"] = described(text, units, dims=levels)
        text = f"Share of the members whose {name} changes in the direction of the median"
        outputs[f"{name}_agreement"] = described(text, dims=levels)
        text = f"Members that have a change in {name}"
        outputs[f"{name}_members"] = described(text, dims=levels, dtype="int32", fill=0)
    with uncounted():
        summarize = _Summarize(compare.measures, spread)
        return map_cells(
            summarize, {str(n): a for n, a in result.items()}, outputs, core=[dim, *levels]
        )


def _outputs(
    search: EventSearch, measures: tuple[str, ...], levels: dict[str, int]
) -> dict[str, Output]:
    outputs, known = {}, statistics_of(search)
    for name in measures:
        attrs = known[MEASURES[name]].attrs
        for part, when in _PARTS.items():
            text = f"{when}: {attrs['long_name'].partition(':')[0].lower()}"
            dims = {} if part == "reference" else levels
            outputs[f"{name}_{part}"] = described(text, attrs["units"], dims=dims)
    return outputs


@public("index", "warming", each_along="variable")
def change(
    index: Data,
    *,
    reference: PeriodLike,
    future: PeriodLike | None = None,
    across: str | None = None,
    spread: float = SPREAD,
    warming: Data | None = None,
    levels: float | Sequence[float] = LEVELS,
    baseline: PeriodLike | None = PREINDUSTRIAL,
    window: int = WINDOW,
    **options: Unpack[EventOptions],
) -> xr.Dataset:
    """The change in the frequency, duration and severity of drought, and how far models agree.

    Calibrate the index on the reference period: a fit that saw the future takes it for normal.

    Parameters
    ----------
    index : DataArray or Dataset
        An index, or any other variable with a `threshold`, such as a flow. A gap ends an event.
    threshold : float, str or DataArray, optional
        Where drought begins: a number; a percentile such as "Q80", which is exceeded 80 % of the
        time; or a map, which may vary by `month`, `dayofyear` or time. By default that of the
        index's scheme: -1 for SPI, 0.4 for VHI.
    pool : int or str
        Runs that are at most this many steps apart are joined, before their length is judged.
        "sequent-peak" joins them until the deficit is made good.
    reference : period
        The years to compare with, such as (1981, 2010).
    future : period, optional
        The years to compare, such as (2071, 2100). Give this or `warming`.
    across : str, optional
        The dimension of the models or members, such as "member". Each counts once. By default each
        keeps its own result.
    spread : float
        The share of the members that lie between `<name>_low` and `<name>_high`.
    warming : DataArray, optional
        Each member's global mean temperature by month or year. Without units, in K or degC.
    levels : float or list of float
        The degrees (K) of warming to compare. Each is the first `window` years that are as warm.
    baseline : period or None
        The years from which warming is measured. None means that it is measured so already.
    window : int
        The years that stand for a level of warming.
    calibration : period, optional
        The years, months or dates to which a percentile is fitted. By default the reference.

    Returns
    -------
    Dataset
        For each cell and `warming_level`: `<name>_reference`, `<name>_future` and `<name>_change`
        of `frequency` (the share of time in drought), `events` (per decade), mean `duration` and
        mean `severity`, and `volume` if events have one. With `across` they are medians, beside
        `<name>_low`, `<name>_high`, `<name>_agreement` and `<name>_members`. It is lazy if the
        index is.

    References
    ----------
    IPCC (2021), Working Group I, for the windows of warming and the agreement on sign.

    Examples
    --------
    >>> import gridrought as gd, pandas as pd, xarray as xr
    >>> time = pd.date_range("2001", periods=48, freq="MS")
    >>> spi = xr.DataArray(([0] * 9 + [-2] * 3) * 2 + ([0] * 6 + [-2] * 6) * 2, {"time": time})
    >>> result = gd.change(spi, reference=(2001, 2002), future=(2003, 2004), scheme="mckee")
    >>> float(result.frequency_change), float(result.duration_change)
    (0.25, 3.0)
    """
    if (future is None) == (warming is None):
        raise OptionError(f"Give either {advice(future=(2071, 2100))} or `warming`, and not both.")
    spread = check_number("spread", spread, 0, 1)
    if across is None and spread != SPREAD:
        raise OptionError(f"spread={spread!r} belongs to `across`. Give that, or drop it.")
    degrees = sorted(set(check_list("levels", levels)))
    of_warming = tuple(degrees), read_period("baseline", baseline), window
    if warming is None and of_warming != (LEVELS, read_period("baseline", PREINDUSTRIAL), WINDOW):
        raise OptionError("`levels`, `baseline` and `window` belong to `warming`. Drop them.")
    if isinstance(options["threshold"], str) and options["calibration"] is None:
        options["calibration"] = reference
    search = search_for(index, options)
    data, steps = search.record.data, search.own.steps
    if across is not None and (across not in data.dims or across == search.record.dim):
        others = [dim for dim in data.dims if dim != search.record.dim]
        raise OptionError(f"across={across!r} is not among the dimensions: {listed(others)}.")
    before = _span("reference", reference, steps)
    attrs = search.attrs | {"reference": str(read_period("reference", reference))}
    if warming is None:
        assert future is not None
        ends = xr.DataArray([_span("future", future, steps)], dims=["warming_level", "window_end"])
        futures, by_level = xr.Dataset({"windows": ends}), {}
        attrs["future"] = str(read_period("future", future))
    else:
        yearly = _yearly_warming(warming, baseline)
        futures = _warming_windows(yearly, degrees, check_count("window", window), search)
        by_level, attrs["window"] = {"warming_level": len(degrees)}, window
    seen = max(fitted_through(data.attrs) or "", search.runs.threshold.fitted or "")
    first = int(futures["windows"].min())
    count(
        first >= before[1] and seen >= steps.label(first),
        f"The fit saw the data up to {seen}, so it takes part of the future for normal and "
        f"hides some of the change. Fit again with {advice(calibration=attrs['reference'])}.",
    )
    measures = tuple(name for name in MEASURES if name != "volume" or name in search.units)
    compare, outputs = _Compare(search.runs, before, measures), _outputs(search, measures, by_level)
    search.record.reserve([*outputs, "warming_level", "window_end"])
    core = [*search.core, "warming_level", "window_end"]
    result = map_cells(compare, search.inputs | {"windows": futures["windows"]}, outputs, core=core)
    if across is not None:
        result, attrs = _across(result, across, compare, spread), attrs | {"across": across}
    if by_level:
        level = xr.Variable("warming_level", futures["warming_level"].values, {"units": "K"})
        result = result.assign_coords(warming_level=level)
        if across not in futures["first_year"].dims:
            text = f"First of the {window} years that stand for the level"
            result.coords["first_year"] = (
                futures["first_year"].drop_attrs().assign_attrs(long_name=text)
            )
    return with_provenance(
        result, attrs, *search.inputs.values(), fitted=search.runs.threshold.fitted
    )
