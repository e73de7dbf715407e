"""Return periods of the duration and severity of events, alone and together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Unpack

import numpy as np
import xarray as xr

from gridrought.analysis.copulas import COPULAS, CopulaFit
from gridrought.analysis.events import event_table
from gridrought.analysis.margins import FEWEST_EVENTS, Margin
from gridrought.analysis.results import (
    described,
    event_rows,
    first_status,
    status_output,
    table_columns,
    with_provenance,
)
from gridrought.analysis.runs import EventOptions, EventSearch, Runs, Series, search_for
from gridrought.analysis.series import held_seasons
from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.cube.rows import map_rows
from gridrought.cube.tally import count
from gridrought.errors import OptionError, advice, choose
from gridrought.kernels import runs, tiles
from gridrought.kernels.status import Status
from gridrought.records.arrays import ratio_or_nan
from gridrought.records.flags import flag_attrs
from gridrought.records.inputs import Data, public
from gridrought.records.options import check_list, check_number

PERIODS, LENGTHS = (5, 10, 25, 50, 100), (1, 3, 6, 12)
_BOUNDS = {"": "", "_low": "Lower bound: ", "_high": "Upper bound: "}
_PERIOD_KINDS = {
    "period_duration": "as long",
    "period_severity": "as severe",
    "period_both": "both as long and as severe",
    "period_either": "as long, as severe or both",
}
_UNFITTED = {
    Status.TOO_FEW_VALUES: f"Cells with under {FEWEST_EVENTS} events, which a longer record, "
    f"a milder threshold or {advice(min_duration=1)} would mend, have no return periods",
    Status.FIT_FAILED: "Cells whose largest events are all alike, or all cut, lack return periods",
}
_SEASONAL = (
    "Series that lack the same part of every year have the return periods of their season, whose "
    "end ends an event: {n}."
)


def _with_bounds(name: str, values: Iterable[np.ndarray]) -> Tiles:
    return {name + end: own for end, own in zip(_BOUNDS, values, strict=True)}


def _end_with_seasons(
    definition: Runs, series: Series, table: np.ndarray, cells: np.ndarray
) -> None:
    """In `cells`, an event that meets a season which they never have is whole, and not cut."""
    is_held, events = held_seasons(series.known(cells), definition.season), table[cells]
    place, seasons = np.unique(definition.season, return_inverse=True)[1], is_held.shape[1]
    # As `find_runs` judges a start.
    near = 1 if definition.rule.is_sequent else min(int(definition.rule.longest_pause) + 1, seasons)
    for flag, step, shifts in [("cut_start", "start", range(-near, 0)), ("cut_end", "last", [1])]:
        own = place[np.nan_to_num(events[..., runs.FIELDS.index(step)]).astype(np.intp)]
        for shift in shifts:
            beside = np.take_along_axis(is_held, (own + shift) % seasons, 1)
            events[..., runs.FIELDS.index(flag)] *= beside
    table[cells] = events


class _EventFit:
    """The events of some tiles as (cells, events), with their margins and their copula."""

    def __init__(self, definition: Runs, series: Series, copula: str) -> None:
        totals, self.table = definition.events(series)
        if (is_seasonal := (totals["share_of_year"] < 1) & ~totals["is_sparse"]).any():
            _end_with_seasons(definition, series, self.table, is_seasonal)
            count(is_seasonal.sum(), _SEASONAL)
        in_season = np.ceil(totals["share_of_year"] * definition.steps_per_year - 0.5)
        self.longest = np.where(is_seasonal, in_season, np.inf).reshape(-1, 1)
        fields = self.table.reshape(-1, *self.table.shape[2:]).astype(np.float64)
        field = dict(zip(runs.FIELDS, np.moveaxis(fields, -1, 0), strict=True))
        is_sparse = totals["is_sparse"].reshape(-1, 1)  # where no event's start can be known
        self.timing = field["start"], (field["cut_start"] > 0) | is_sparse, field["cut_end"] > 0
        has_volume = definition.weights is not None
        self.sizes = field["duration"], field["volume" if has_volume else "severity"]
        self.duration = Margin.fit(self.sizes[0], *self.timing, is_whole=True)
        self.severity = Margin.fit(self.sizes[1], *self.timing)
        is_cut = np.logical_or(*self.timing[1:])
        duration, severity = (np.where(is_cut, np.nan, size) for size in self.sizes)
        self.dependence = CopulaFit.fit(duration, severity, copula)
        years = totals["years"].reshape(-1, 1)
        self.interval = ratio_or_nan(years, self.duration.n)
        self.status = first_status(
            (Status.NO_DATA, years == 0),
            (Status.FIT_FAILED, is_sparse),
            (Status.TOO_FEW_VALUES, self.duration.n < FEWEST_EVENTS),
            (Status.FIT_FAILED, np.isnan(self.duration.scale + self.severity.scale)),
            counted=_UNFITTED,
        )

    def periods(self, duration: np.ndarray, severity: np.ndarray, z: float) -> Tiles:
        """Each of `_PERIOD_KINDS` with its bounds, for sizes (cells, n)."""
        a, a_error, a_skew = self.duration.chance(duration)
        b, b_error, b_skew = self.severity.chance(severity)
        copula, step = self.dependence, 0.1

        def log_chances(a: np.ndarray, b: np.ndarray, copula: CopulaFit) -> np.ndarray:
            """Of both, and of either."""
            both = copula.both(a, b)
            return np.log([both, a + b - both])

        logs = log_chances(a, b, copula)
        # Elasticities of the joint chances to each margin, by finite differences.
        of_a = (logs - log_chances(a * np.exp(-step), b, copula)) / step
        of_b = (logs - log_chances(a, b * np.exp(-step), copula)) / step
        weaker = replace(copula, tau=copula.tau - (1 - copula.tau**2) / np.sqrt(copula.n))
        # The margins share the error of the number of events, and the rest is taken to add up.
        shared = 1 / self.duration.n_effective
        a_own, b_own = (np.sqrt(np.maximum(own**2 - shared, 0)) for own in (a_error, b_error))
        of_copula = (logs - log_chances(a, b, weaker)) ** 2
        of_copula += sum(
            odds * (logs - log_chances(a, b, own)) ** 2 for odds, own in copula.others()
        )
        error = np.sqrt(shared + (of_a * a_own + of_b * b_own) ** 2 + of_copula)
        found: Tiles = {}
        chances, errors = (a, b, *np.exp(logs)), (a_error, b_error, *error)
        skews = a_skew, b_skew, *(of_a * a_skew + of_b * b_skew)
        for name, chance, own, skew in zip(_PERIOD_KINDS, chances, errors, skews, strict=True):
            factors = (np.exp(side * (own + side * skew)) for side in (0, -z, z))
            found |= _with_bounds(name, [self.interval / chance * factor for factor in factors])
        return found


@dataclass(frozen=True)
class _Risk:
    """For tiles. `design` is the durations and severities asked about, of which one may be NaN."""

    definition: Runs
    copula: str
    z: float
    periods: np.ndarray
    lengths: np.ndarray
    design: np.ndarray | None

    def _curves(self, fit: _EventFit, series: Series, chance: np.ndarray) -> list[np.ndarray]:
        """(cells, periods, lengths), and its bounds."""
        worst = np.full((len(self.lengths), *fit.table.shape[:-1]), np.nan)
        weights, sign = self.definition.weights, self.definition.rule.sign
        runs.worst_stretches(tuple(series), weights, sign, fit.table, self.lengths, worst)
        # Within a fixed length the tail is lighter than exponential, so only its top is fitted.
        margins = (Margin.fit(own.reshape(len(chance), -1), *fit.timing, tail=0) for own in worst)
        curves = np.stack([margin.levels(chance, self.z) for margin in margins], axis=-1)
        # Each length is fitted apart, and a longer one cannot hold less.
        return list(np.fmax.accumulate(curves, axis=-1))

    @np.errstate(all="ignore")  # cells without events
    def maps(self, raw: Tiles) -> Tiles:
        series = self.definition.series(raw)[0]
        fit = _EventFit(self.definition, series, self.copula)
        chance, is_fitted = fit.interval / self.periods, fit.status[:, 0] == Status.OK
        durations = np.minimum(fit.duration.levels(chance, self.z), fit.longest)
        found = {
            "n_events": fit.duration.n,
            "interval": fit.interval,
            "copula": np.where(is_fitted, fit.dependence.family, np.nan),
            "theta": np.where(is_fitted, fit.dependence.theta, np.nan),
            "tau": np.where(is_fitted, fit.dependence.sample_tau, np.nan),
            "status": fit.status,
            **_with_bounds("duration", durations),
            **_with_bounds("severity", fit.severity.levels(chance, self.z)),
            **_with_bounds("curve", self._curves(fit, series, chance)),
        }
        if self.design is not None:
            duration, severity = (np.tile(size, (len(chance), 1)) for size in self.design)
            found |= fit.periods(duration, severity, self.z)
        return {name: tiles.from_series(values) for name, values in found.items()}

    @np.errstate(all="ignore")
    def rows(self, raw: Tiles) -> tuple[np.ndarray, Tiles]:
        fit = _EventFit(self.definition, self.definition.series(raw)[0], self.copula)
        (counts, columns), is_event = event_rows(fit.table, runs.FIELDS), ~np.isnan(fit.sizes[0])
        found = fit.periods(*fit.sizes, self.z) | {"copula": fit.dependence.family[:, None]}
        for name, values in found.items():
            columns[name] = np.broadcast_to(values, is_event.shape)[is_event].astype(np.float32)
        return counts, columns


def _period_texts(names: Sequence[str]) -> dict[str, str]:
    return {
        name + end: f"{bound}Mean time between events that are at least {_PERIOD_KINDS[name]}"
        for name in names
        for end, bound in _BOUNDS.items()
    }


def _copula_attrs() -> dict[str, object]:
    return flag_attrs("Copula of duration and severity", COPULAS, dtype=np.float32)


def _table(risk: _Risk, search: EventSearch) -> xr.Dataset:
    texts = _period_texts(list(_PERIOD_KINDS))
    field = map_rows(risk.rows, search.inputs, [*runs.FIELDS, *texts, "copula"], core=search.core)
    columns = table_columns("event", {n: (field[n], text, "year") for n, text in texts.items()})
    columns["copula"] = xr.Variable("event", field["copula"], _copula_attrs())
    return event_table(search, field).assign(columns)


def _maps(risk: _Risk, search: EventSearch) -> xr.Dataset:
    step, size = search.units["duration"], search.units.get("volume", search.units["severity"])
    by_period = {"return_period": len(risk.periods)}
    coords = {
        "return_period": ("return_period", risk.periods, {"units": "year"}),
        "length": ("length", risk.lengths.astype(np.int32), {"units": step}),
    }
    levels = {
        "duration": ("Duration", step, by_period),
        "severity": ("Severity", size, by_period),
        "curve": (
            "Severity within `length` steps",
            size,
            by_period | {"length": len(risk.lengths)},
        ),
    }
    outputs = {
        name + end: described(f"{bound}{what} reached once in the return period", units, dims=dims)
        for name, (what, units, dims) in levels.items()
        for end, bound in _BOUNDS.items()
    }
    if risk.design is not None:
        sizes = zip(("duration", "severity"), risk.design, strict=True)
        asked = {name: size for name, size in sizes if not np.isnan(size[0])}
        names = list(_PERIOD_KINDS) if len(asked) > 1 else [f"period_{name}" for name in asked]
        dims = {"design": risk.design.shape[1]}
        outputs |= {n: described(t, "year", dims=dims) for n, t in _period_texts(names).items()}
        coords |= {f"design_{n}": ("design", x, {"units": levels[n][1]}) for n, x in asked.items()}
    outputs |= {
        "n_events": described("Events whose start is in the record"),
        "interval": described("Mean time from the start of one event to that of the next", "year"),
        "copula": Output(attrs=_copula_attrs()),
        "theta": described("Parameter of the copula"),
        "tau": described("Kendall's tau-b of duration and severity"),
        "status": status_output("Outcome of the fit", *_UNFITTED),
    }
    search.record.reserve([*outputs, *coords, "design"])
    return map_cells(risk.maps, search.inputs, outputs, core=search.core).assign_coords(coords)


def _design(duration: object, severity: object, events: bool) -> np.ndarray | None:
    if duration is None and severity is None:
        return None
    if events:
        raise OptionError("events=True gives each event's own periods. Drop duration and severity.")
    given = {"duration": duration, "severity": severity}
    sizes = [[np.nan] if x is None else check_list(name, x, 0) for name, x in given.items()]
    if len({len(size) for size in sizes} - {1}) > 1:
        raise OptionError("`duration` and `severity` go in pairs. Give as many of each, or one.")
    return np.array(np.broadcast_arrays(*sizes), float)


@public("index", each_along="variable")
def return_periods(
    index: Data,
    *,
    periods: float | Sequence[float] = PERIODS,
    lengths: int | Sequence[int] = LENGTHS,
    duration: float | Sequence[float] | None = None,
    severity: float | Sequence[float] | None = None,
    events: bool = False,
    copula: str = "best",
    level: float = 0.9,
    **options: Unpack[EventOptions],
) -> xr.Dataset:
    """How long and how severe a drought comes once in so many years, and how rare a given one is.

    The events are those of `gd.drought_events`. Where they have a `volume`, that is their severity
    here. A cell needs ten events, and the climate is taken to be steady.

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
    calibration : period, optional
        The years, months or dates to which a percentile is fitted. By default the whole record.
    periods : float or list of float
        The return periods, in years, whose durations and severities are wanted.
    lengths : int or list of int
        The durations, in steps, of the severity-duration-frequency curves.
    duration, severity : float or list of float, optional
        Droughts whose return periods are wanted, along `design`: steps, and the units of the
        events' severity or volume. Lists go in pairs.
    events : bool
        Give the table of events, each with its own return periods, in place of maps.
    copula : str
        "gumbel", "clayton", "frank" or "survival_clayton", with its parameter from Kendall's tau.
        "best" fits both to the most severe events of each cell.
    level : float
        The confidence of the intervals, from 0.5 to 0.999.

    Returns
    -------
    Dataset
        For each cell, and lazy if the data is: `duration` and `severity` by `return_period`;
        `curve`, the severity within any `length` steps, by both; the `copula` with its `theta` and
        `tau`; `n_events`, `interval` and `status`. For each design or event, in years:
        `period_duration`, `period_severity`, `period_both` and `period_either`. Each level and
        period has its interval in `<name>_low` and `<name>_high`.

    References
    ----------
    Shiau (2006), Water Resources Management 20, 795-815; Kaplan and Meier (1958), Journal of the
    American Statistical Association 53, 457.

    Examples
    --------
    >>> import gridrought as gd
    >>> spi = gd.spi(gd.sample().pr.isel(lat=10, lon=20), scale=3)
    >>> risk = gd.return_periods(spi, rule="mckee", duration=12, severity=10)
    >>> bool(risk.period_either <= risk.period_severity <= risk.period_both)
    True
    """
    choose("copula", copula, ["best", *COPULAS])
    z = NormalDist().inv_cdf(0.5 + check_number("level", level, 0.5, 0.999) / 2)
    years = np.unique(check_list("periods", periods, 0.01))
    steps = np.unique(check_list("lengths", lengths, 1, is_whole=True)).astype(np.intp)
    if events and (tuple(years), tuple(steps)) != (PERIODS, LENGTHS):
        raise OptionError("events=True gives each event's own periods. Drop periods and lengths.")
    design = _design(duration, severity, events)
    search = search_for(index, options)
    risk = _Risk(search.runs, copula, z, years, steps, design)
    result = _table(risk, search) if events else _maps(risk, search)
    attrs, fitted = search.attrs | {"level": level}, search.own.steps.last_day(-1)
    return with_provenance(result, attrs, *search.inputs.values(), fitted=fitted)
