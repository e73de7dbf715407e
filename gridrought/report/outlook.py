"""What a bulletin says of the coming steps: chances, their skill, rain needed and triggers."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

import gridrought as gd
from gridrought.cube.tally import counted_once, uncounted
from gridrought.errors import (
    GridroughtWarning,
    InputError,
    OptionError,
    choose,
    listed,
    warn,
)
from gridrought.kernels.status import Status
from gridrought.records.options import check_list
from gridrought.records.periods import within
from gridrought.records.steps import Steps, steps_of_years
from gridrought.report.history import History
from gridrought.report.matching import by_lead, check_given_outlook, given_trigger, matching_part
from gridrought.report.present import State, is_too_dry
from gridrought.report.skill import on_map, only_sample, sample_weights, sampled_cells, skill_of
from gridrought.report.stored_rain import needed_rain, recovered_inputs
from gridrought.report.subject import Subject
from gridrought.signatures import signature_of

GOOD_SKILL, SOME_SKILL = 0.4, 0.1  # Brier skill scores against climatology
OF_THE_BULLETIN = ("index", "scale", "scheme", "calibration", "origin")  # of `gd.forecast`
LEADS = (1, 2, 3)
_TRAIN = 0.7


@dataclass(frozen=True)
class Lead:
    """A number of `steps` ahead. `chance`, `skill` and `trigger` have the region's rows.

    `known` is how many steps of its window are past. `trigger` has words of the message files.
    """

    steps: int
    date: str
    known: int
    field: np.ndarray
    chance: np.ndarray
    skill: np.ndarray
    trigger: list[str | None]

    def grade(self, row: int) -> str:
        skill = self.skill[row]
        if np.isnan(skill):
            return "untested"
        return "good" if skill >= GOOD_SKILL else "some" if skill >= SOME_SKILL else "none"


@dataclass(frozen=True)
class ShownOutlook:
    """`needed` is the rain by the first lead that would end the drought, where there is one.

    `basis` is "statistical", "ensemble" or "persistence". `sampled` counts the cells of the test,
    if they are not all.
    """

    leads: list[Lead]
    test_period: str | None
    sampled: int | None
    basis: str
    needed: np.ndarray | None


@dataclass(frozen=True)
class OutlookRequest:
    """Results that were made beforehand, and `options` of `gd.forecast` to make the others."""

    options: Mapping[str, Any]
    is_tested: bool
    forecast: xr.Dataset | None
    backtest: xr.Dataset | None
    trigger: xr.Dataset | None

    def warn_unused(self, reason: str, *results: str) -> None:
        """Tell of the options that were given, and of those `results` if they were."""
        given = {**self.options, **{name: getattr(self, name) for name in results}, "lead": None}
        if given["model"] == "auto":
            del given["model"]
        if unused := [name for name, value in given.items() if value is not None]:
            warn(f"The bulletin goes without its {listed(unused)}, since {reason}.")


def check_outlook_options(options: Mapping[str, Any]) -> None:
    """Refuse those that would have no effect."""
    if own := [name for name in options if name in OF_THE_BULLETIN]:
        raise OptionError(
            f"The outlook is that of the bulletin's own index and date. Leave {listed(own)} out "
            "of outlook_options."
        )
    known = [name for name in signature_of("forecast").options if name not in OF_THE_BULLETIN]
    for name in options:
        choose("outlook_options", name, known)


def _attempt(
    function: Callable[..., xr.Dataset],
    kept: list[str],
    data: xr.Dataset,
    options: Mapping[str, Any],
) -> xr.Dataset | None:
    """`function` with those `options` that it takes. The bulletin can do without it."""
    known = signature_of(function.__name__).options
    # The data and its calibration have had their warnings, but not an ensemble or a predictor.
    counting = counted_once() if function is gd.forecast else uncounted()
    try:
        with counting, warnings.catch_warnings(action="ignore", category=GridroughtWarning):
            result = function(data, **{n: v for n, v in options.items() if n in known})
            return result[kept].compute()
    except InputError as error:
        warn(f"The bulletin goes without its {function.__name__.replace('_', ' ')}. {error}")
        return None


def _steps_ahead(steps: Steps, leads: list[int]) -> Steps:
    """Those that come each of `leads` after the last of `steps`."""
    year = int(steps.year[-1])
    later = steps_of_years(
        steps.freq, steps.calendar, year, year + max(leads) // steps.per_year + 2
    )
    return later[np.searchsorted(later.key, steps.key[-1]) + np.array(leads)]


def _triggers(
    subject: Subject, trigger: xr.Dataset | None, lead: int, season: int, chance: np.ndarray
) -> list[str | None]:
    states: list[str | None] = [None] * len(chance)
    if (
        trigger is None
        or lead not in trigger["lead"]
        or season + 1 not in trigger[subject.season_dim]
    ):
        return states
    own = trigger[["threshold", "has_skill"]].sel({"lead": lead, subject.season_dim: season + 1})
    rows = {name: row for row, name in enumerate(subject.region.names, 1)}
    names = [str(name) for name in own["zone"].values] if "zone" in own.dims else [None]
    if unknown := [name for name in names if name is not None and name not in rows]:
        raise InputError(f"The trigger is for other zones: {listed(unknown)}. Give the same ones.")
    for name, limit, has_skill in zip(names, *(np.ravel(v) for v in own.values()), strict=True):
        row = 0 if name is None else rows[name]
        if not np.isnan(limit + chance[row]):
            states[row] = (
                "unproven" if not has_skill else "met" if chance[row] > limit else "not_met"
            )
    return states


def _rain_needed(
    subject: Subject, row: int, state: State, options: Mapping[str, Any], lead: int
) -> np.ndarray | None:
    """Means over the part of each place that is in drought."""
    in_drought = state.classes < state.droughts
    if subject.attrs["index"] != "spi" or not in_drought.any():
        return None
    if subject.inputs is None:
        needed = needed_rain(subject, row, lead)
    else:
        own = {
            "lead": lead,
            "target": subject.scheme.threshold,
            "calibration": subject.attrs["calibration"],
            "model": "conditional",  # the amount depends on no model
        }
        of_index = {name: options[name] for name in (*subject.options, "scale", "origin")}
        found = _attempt(gd.rain_needed, ["needed"], subject.inputs, of_index | own)
        is_in_mm = found is not None and "units" in found["needed"].attrs
        needed = subject.region.flat(found["needed"]) if found and is_in_mm else None
    return None if needed is None else subject.region.mean(np.where(in_drought, needed, np.nan))


def _forecast_inputs(history: History) -> tuple[xr.Dataset, dict[str, Any]] | None:
    """The data and options for `gd.forecast`, if its chances would be of the same threshold."""
    subject = history.subject
    if subject.scheme.name not in ("mckee", "usdm"):
        return None
    if subject.inputs is None:
        return recovered_inputs(subject, history.rows.stop) if history.is_whole else None
    from gridrought.forecasting.settings import INDICES

    has_covariates = subject.attrs.get("covariates", "none") != "none"  # whose future is unknown
    is_known = subject.attrs["index"] in INDICES and not has_covariates
    return (subject.inputs, {}) if is_known else None


def _tested(history: History, inputs: xr.Dataset, options: Mapping[str, Any]) -> xr.Dataset | None:
    """The scores of such outlooks up to this one's date."""
    region, past = history.subject.region, within(inputs, (None, options["origin"]))
    if (weights := sample_weights(region, history.has_data, options)) is not None:
        past = only_sample(past, region, weights)
    has_ensemble = options.get("ensemble") is not None
    split = {"validation": "leave-year-out"} if has_ensemble else {"train": _TRAIN}
    test = {**options, **split, "calibration": None}
    found = _attempt(gd.backtest, ["brier", "baseline_brier"], past, test)
    return found if found is None or weights is None else on_map(found, region, weights)


def _forecast(
    history: History, inputs: xr.Dataset | None, asked: OutlookRequest, options: dict[str, Any]
) -> tuple[xr.Dataset | None, xr.Dataset | None]:
    """The outlook that was given or else one from the raw `inputs`, and its test."""
    subject, date = history.subject, options["origin"]
    forecast, backtest = asked.forecast, asked.backtest
    if inputs is not None:
        known = options | {"calibration": subject.calibration_until(date)}
        forecast = _attempt(gd.forecast, ["drought_probability", "status"], inputs, known)
    if forecast is None:
        return None, None
    forecast = by_lead(forecast, subject, "outlook")
    if "model" in forecast.dims:
        raise InputError("The outlook has several models. Select one.")
    if inputs is None:
        check_given_outlook(subject, forecast, date)
        if set(np.ravel(options["lead"] or LEADS)) not in (set(LEADS), set(forecast.lead.values)):
            warn("The bulletin shows the leads of the given outlook. Select others from it.")
    if backtest is not None:
        backtest = matching_part(backtest, "backtest", forecast, subject)
    if backtest is None and inputs is not None and asked.is_tested:
        tested = _tested(history, inputs, options)
        backtest = None if tested is None else by_lead(tested, subject, "backtest")
    if backtest is not None:
        backtest = subject.region.select(backtest, "the backtest")
    return subject.region.select(forecast, "the outlook").sortby("lead"), backtest


def _from_index_alone(history: History, asked: OutlookRequest) -> xr.Dataset | None:
    """A backtest or trigger of another model says nothing of this one."""
    subject = history.subject
    leads = check_list("lead", asked.options["lead"], 1, 2 * subject.steps.per_year, is_whole=True)
    asked.warn_unused(
        "gd.forecast does not make its outlook. That needs the raw data of spi, nspi, spei or "
        "ssi, or a stored SPI-1, no covariates, and McKee's or the USDM's classes",
        "backtest",
        "trigger",
    )
    if not (history.is_whole and subject.has_values) or subject.steps.freq == "day":
        return None
    from gridrought.report.persistence import persistence

    return persistence(subject, history.rows.stop - 1, sorted(set(leads)), _TRAIN)


def outlook_of(history: History, state: State, asked: OutlookRequest) -> ShownOutlook | None:
    """None if there is neither a forecast nor the means to make one."""
    subject, region, row = history.subject, history.subject.region, history.rows.stop - 1
    own = {"index": subject.attrs["index"], "scale": state.scale, "scheme": subject.scheme.name}
    options = {**subject.options, **asked.options, **own, "origin": subject.steps.label(row)}
    trigger = None
    inputs: xr.Dataset | None = None
    of_index: dict[str, Any] = {}
    if asked.forecast is not None:
        asked.warn_unused("its outlook is given")
    elif not options["lead"]:
        asked.warn_unused("it has no lead, and so no outlook", "backtest", "trigger")
        return None
    elif found := _forecast_inputs(history):
        inputs, of_index = found
    if asked.forecast is not None or inputs is not None:
        forecast, backtest = _forecast(history, inputs, asked, of_index | options)
        if forecast is not None and asked.trigger is not None:
            trigger = given_trigger(history, asked.trigger, forecast)
        runs = "none" if forecast is None else forecast.attrs.get("ensemble", "none")
        basis = "statistical" if runs == "none" else "ensemble"
    else:
        forecast, basis = _from_index_alone(history, asked), "persistence"
        backtest = forecast if asked.is_tested else None
    if forecast is None:
        return None
    counts, leads, fits = forecast["lead"].values.tolist(), [], subject.status(state.scale)
    ahead = _steps_ahead(subject.steps[[row]], counts)
    for n, (count, season) in enumerate(zip(counts, ahead.season, strict=True)):
        field = chance = region.flat(forecast["drought_probability"].isel(lead=n))
        if "status" in forecast:
            status = region.flat(forecast["status"].isel(lead=n))
            field = np.where(status == Status.OFTEN_ZERO, np.nan, chance)
        elif fits is not None:
            field = np.where(is_too_dry(fits[season]), np.nan, chance)
        states = _triggers(subject, trigger, count, season, region.mean(chance))
        known, skill = max(state.scale - count, 0), skill_of(region, backtest, count)
        leads.append(Lead(count, ahead.label(n), known, field, region.mean(field), skill, states))
    if all(np.isnan(lead.chance[0]) for lead in leads):
        return None
    lacking = region.share(np.isnan(leads[0].field) & ~np.isnan(state.classes))[0]
    if asked.forecast is not None and lacking > 0.01:
        warn(f"The outlook has no chance for {lacking:.0%} of the region. Means are of the rest.")
    if trigger is not None and not any(any(lead.trigger) for lead in leads):
        warn("The bulletin goes without its trigger, which has no threshold for this time of year.")
    needed = _rain_needed(subject, row, state, options, counts[0])
    has_skills = not all(np.isnan(lead.skill[0]) for lead in leads)
    period = backtest.attrs["test_period"] if backtest is not None and has_skills else None
    return ShownOutlook(leads, period, sampled_cells(backtest), basis, needed)
