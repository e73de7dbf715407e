"""Figures of `gd.verify` and `gd.trigger`."""

from collections.abc import Iterator
from itertools import cycle
from typing import TYPE_CHECKING

import xarray as xr

from gridrought.errors import choose
from gridrought.plot import style
from gridrought.plot.style import figure
from gridrought.records.flags import flags_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARTS_OF_A_TITLE = {"lead": "lead {}", "season": "{}", "month": "month {}", "zone": "{}"}
_OUTCOME_COLOURS = {"hit": "#0072B2", "miss": "#D55E00", "false_alarm": "#E69F00"}


def _chosen(scores: xr.Dataset, model: str | None, **labels: object) -> xr.Dataset:
    style.expect(scores, "roc_area", "verify")
    return style.select(scores, **labels, **({} if model is None else {"model": model}))


def _each_model(scores: xr.Dataset) -> Iterator[tuple[str, xr.Dataset, str]]:
    """Its name, scores and colour."""
    if "model" not in scores.dims:
        name = scores["model"].item() if "model" in scores.coords else scores.attrs["model"]
        yield str(name), scores, style.DISTINCT[0]
        return
    for name, colour in zip(scores["model"].values, cycle(style.DISTINCT), strict=False):
        yield str(name), scores.sel(model=name), colour


def _finished(ax: "Axes", what: str, result: xr.Dataset, legend: bool, title: str | None) -> "Axes":
    parts = [style.index_name(result)]
    for name, form in _PARTS_OF_A_TITLE.items():
        if name in result.coords and not result[name].ndim and result[name].item() != "all":
            parts.append(form.format(result[name].item()))
    style.side_legend(ax, legend)
    return style.titled(ax, title, f"{what}: {', '.join(parts)}", result)


@figure
def reliability(
    scores: xr.Dataset,
    *,
    lead: int | None = None,
    season: str | None = None,
    zone: str | int | None = None,
    scale: int | None = None,
    model: str | None = None,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """How often drought followed each forecast probability.

    Bars are the intervals, and a dot's area is its share of the forecasts.

    Parameters
    ----------
    scores : Dataset
        The result of `gd.verify`.
    model : str, optional
        The model to show. By default all.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> test = gd.backtest(gd.sample(shape=(6, 8)).pr, scale=3, lead=1, train=0.5)
    >>> ax = gd.plot.reliability(gd.verify(test))
    """
    chosen = _chosen(scores, model, lead=lead, season=season, zone=zone, scale=scale)
    ax = style.unit_square(ax, "Forecast probability of drought", "Observed frequency")
    for name, own, colour in _each_model(chosen):
        own = own.isel(bin=own["forecast_share"].values > 0)
        said, seen = own["forecast_probability"], own["observed_frequency"]
        ends = own["observed_frequency_lower"], own["observed_frequency_upper"]
        ax.vlines(said, *ends, color=colour, alpha=0.4)
        ax.plot(said, seen, color=colour, label=f"{name}: Brier {float(own['brier']):.3f}")
        ax.scatter(said, seen, 6 + 300 * own["forecast_share"], colour, clip_on=False, zorder=3)
    return _finished(ax, "Reliability", chosen, legend, title)


@figure
def forecast_roc(
    scores: xr.Dataset,
    *,
    lead: int | None = None,
    season: str | None = None,
    zone: str | int | None = None,
    scale: int | None = None,
    model: str | None = None,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The droughts that a forecast caught against its false alarms, at every probability.

    Parameters
    ----------
    scores : Dataset
        The result of `gd.verify`.
    model : str, optional
        The model to show. By default all.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> test = gd.backtest(gd.sample(shape=(6, 8)).pr, scale=3, lead=2, train=0.5)
    >>> ax = gd.plot.forecast_roc(gd.verify(test))
    """
    chosen = _chosen(scores, model, lead=lead, season=season, zone=zone, scale=scale)
    ax = style.unit_square(ax, "False alarm rate", "Hit rate")
    for name, own, colour in _each_model(chosen):
        area, low, high = (float(own[f"roc_area{end}"]) for end in ("", "_lower", "_upper"))
        label = f"{name}: area {area:.2f} ({low:.2f} to {high:.2f})"
        ax.plot(own["false_alarm_rate"], own["hit_rate"], color=colour, label=label, clip_on=False)
    return _finished(ax, "ROC", chosen, legend, title)


@figure
def rank_histogram(
    scores: xr.Dataset,
    *,
    lead: int | None = None,
    season: str | None = None,
    zone: str | int | None = None,
    scale: int | None = None,
    model: str | None = None,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Where outcomes fell among the members of a forecast.

    A U means too little spread, and a dome too much.

    Parameters
    ----------
    scores : Dataset
        The result of `gd.verify`.
    model : str, optional
        The model to show. By default all.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> test = gd.backtest(gd.sample(shape=(6, 8)).pr, scale=3, lead=1, train=0.5)
    >>> ax = gd.plot.rank_histogram(gd.verify(test))
    """
    chosen = _chosen(scores, model, lead=lead, season=season, zone=zone, scale=scale)
    ax, models = style.axes(ax, (6.4, 3.4)), list(_each_model(chosen))
    width = 0.9 / chosen.sizes["rank"] / len(models)
    for number, (name, own, colour) in enumerate(models):
        places = own["rank"].values + (number - (len(models) - 1) / 2) * width
        ax.bar(places, own["rank_histogram"], width, color=colour, label=name)
        ax.vlines(places, own["rank_histogram_lower"], own["rank_histogram_upper"], style.INK)
    ax.axhline(1 / chosen.sizes["rank"], color=style.INK, linewidth=0.8, linestyle="--")
    ax.set(xlim=(0, 1), xlabel="Share of the members below the outcome", ylabel="Share of outcomes")
    return _finished(ax, "Ranks", chosen, legend, title)


@figure
def skill_by_lead(
    scores: xr.Dataset,
    *,
    score: str = "crps_skill",
    baseline: str | None = None,
    season: str | None = None,
    zone: str | int | None = None,
    scale: int | None = None,
    model: str | None = None,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """One score of a forecast at each lead, with its interval.

    Parameters
    ----------
    scores : Dataset
        The result of `gd.verify`.
    model : str, optional
        The model to show. By default all.
    score : str
        Such as "crps_skill", "brier_skill", "skill", "rmse" or "roc_area".
    baseline : str, optional
        What a skill is measured against: "conditional" (default), "persistence" or "climatology".

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> test = gd.backtest(gd.sample(shape=(6, 8)).pr, scale=3, lead=[1, 2, 3], train=0.5)
    >>> ax = gd.plot.skill_by_lead(gd.verify(test), baseline="climatology")
    """
    chosen = _chosen(scores, model, baseline=baseline, season=season, zone=zone, scale=scale)
    by_lead = [name for name, array in chosen.items() if {*array.dims} <= {"model", "lead"}]
    choose("score", score, [name for name in by_lead if f"{name}_lower" in chosen])
    chosen = chosen if "lead" in chosen.dims else chosen.expand_dims("lead")
    ax, models = style.axes(ax, (6.4, 3.4)), list(_each_model(chosen))
    for number, (name, own, colour) in enumerate(models):
        leads = own["lead"].values + 0.06 * (number - (len(models) - 1) / 2)
        ax.vlines(leads, own[f"{score}_lower"], own[f"{score}_upper"], colour, alpha=0.5)
        ax.plot(leads, own[score], "o-", color=colour, label=name)
    label = score.replace("crps", "CRPS").replace("brier", "Brier").replace("roc", "ROC")
    if score.endswith("skill"):
        ax.axhline(0, color=style.INK, linewidth=0.6)
        label += f" against {chosen['baseline'].item()}"
    ax.set(
        xticks=chosen["lead"].values,
        xlabel=f"Lead in {scores.attrs['freq']}s",
        ylabel=style.words(label),
    )
    return _finished(ax, "Skill", chosen, legend, title)


@figure
def trigger_years(
    triggers: xr.Dataset,
    *,
    month: int | None = None,
    lead: int | None = None,
    zone: str | int | None = None,
    scale: int | None = None,
    model: str | None = None,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Each year's probability of drought against a trigger's threshold, coloured by the outcome.

    Parameters
    ----------
    triggers : Dataset
        The result of `gd.trigger`.
    month : int, optional
        The month in which the index's window ends, if the result has several.
    model : str, optional
        The model to show, if the result has several.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> test = gd.backtest(gd.sample(shape=(6, 8)).pr, scale=3, lead=1, train=0.5)
    >>> ax = gd.plot.trigger_years(gd.trigger(test), month=3)
    """
    style.expect(triggers, "outcome", "trigger")
    chosen = style.select(triggers, month=month, lead=lead, zone=zone, scale=scale, model=model)
    chosen, ax = style.one_place(chosen, "year"), style.axes(ax, (7.5, 3.4))
    for code, meaning in flags_of(chosen["outcome"]).items():
        own = chosen.isel(year=chosen["outcome"].values == code)
        if code and own.sizes["year"]:
            label = f"{style.words(meaning)}: {own.sizes['year']}"
            colour = _OUTCOME_COLOURS.get(meaning, style.MISSING)
            ax.bar(own["year"], own["probability"], color=colour, label=label)
    limit: dict = {"color": style.INK, "linewidth": 0.9, "drawstyle": "steps-mid"}
    ax.plot(chosen["year"], chosen["threshold_without_year"], label="threshold", **limit)
    ax.set(ylabel="Probability of drought")
    ax.locator_params(axis="x", integer=True)
    return _finished(
        ax, "Trigger" if chosen["has_skill"] else "Trigger without skill", chosen, legend, title
    )
