"""Figures with time along the bottom."""

import math
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.analysis.events import drought_events
from gridrought.cube.tally import uncounted
from gridrought.errors import InputError, OptionError
from gridrought.indices.classes import Scheme, SchemeLike, Screen, read_scheme, scheme_of
from gridrought.indices.combined import CLASSES
from gridrought.plot import dates, keys, style
from gridrought.plot.style import Named, Values, figure
from gridrought.records.colours import class_colours
from gridrought.records.inputs import public
from gridrought.records.options import check_count
from gridrought.records.provenance import scales_of
from gridrought.records.timeaxis import read_time, stamps_of, time_dim

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

_SIZE = (9, 3.2)


def _on_steps(ax: "Axes", data: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the steps on the axis, which is cut to them, and a row for each step.

    A code such as -9999 is a gap.
    """
    data, axis = read_time(data)
    steps, position = axis.locate()
    days = np.append(steps.first_day, steps.first_day[-1] + steps.days[-1])
    if axis.stamps.dtype.kind == "M":
        edges = dates.along(ax, stamps_of(days, steps.calendar))
    else:  # these may be in the standard calendar too
        first = steps[:1].stamps(axis.stamps)[0]
        edges = dates.along(ax, np.array([first + timedelta(int(day)) for day in days - days[0]]))
    values = Screen.of(data, None).of_series(data.transpose(axis.dim, ...).values[None])[0]
    rows = np.full((len(steps), *values.shape[1:]), np.nan)
    rows[position] = values
    ax.set_xlim(edges[0], edges[-1])
    return edges, rows


def _mark_gaps(ax: "Axes", edges: np.ndarray, values: np.ndarray) -> None:
    """A blank stretch would read as free of drought."""
    if (missing := np.isnan(values)).any():
        band: dict = {"color": style.MISSING, "transform": ax.get_xaxis_transform(), "zorder": 0}
        ax.stairs(missing, edges, fill=True, label="not assessed", **band)


def _threshold_line(ax: "Axes", scheme: Scheme, level: float) -> None:
    ax.axhline(scheme.neutral, color=style.INK, linewidth=0.5)
    ax.axhline(level, color=style.INK, linewidth=0.7, linestyle="--", label="drought threshold")


@public("index")
@figure
def series(
    index: xr.DataArray,
    *,
    scale: int | None = None,
    scheme: SchemeLike | None = None,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
    **event_options: Any,
) -> "Axes":
    """The index of one place, filled by class, with its drought events marked.

    Parameters
    ----------
    index : DataArray or Series
        An index over time.
    **event_options
        Those of `gd.drought_events` that say what an event is, such as `threshold` and
        `min_duration`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> rain = gd.sample().pr.sel(lat=18.5, lon=20.5)
    >>> ax = gd.plot.series(gd.spi(rain, scale=6))
    """
    chosen = scheme_of(index, scheme)
    index = style.one_place(style.select(index, scale=scale), time_dim(index))
    with uncounted():  # the search for events counts what is left out
        edges, values = _on_steps(ax := style.axes(ax, _SIZE), index)
    codes = chosen(values)
    for code, name, colour in reversed([*style.classes_of(chosen)]):
        heights = np.where(codes == code, values, chosen.neutral)
        ax.stairs(heights, edges, baseline=chosen.neutral, fill=True, color=colour, label=name)
    events = drought_events(index, scheme=scheme, **event_options)
    _threshold_line(ax, chosen, events.attrs["threshold"])
    axis = read_time(index)[1]
    position = axis.locate()[1]
    first, last = (
        position[np.searchsorted(axis.stamps, events[e].values)] for e in ("start", "end")
    )
    spans = list(zip(edges[first], edges[last + 1] - edges[first], strict=True))
    label = f"drought events ({len(spans)})" if legend else "drought events"
    look: dict = {"color": style.DISTINCT[1], "linewidth": 0, "label": label}
    ax.broken_barh(spans, (0, 0.035), transform=ax.get_xaxis_transform(), **look)
    _mark_gaps(ax, edges, values)
    reach = 1.1 * np.nanmax([style.index_reach(chosen), *abs(values - chosen.neutral)])
    ax.set(ylim=(chosen.neutral - reach, chosen.neutral + reach), ylabel=style.index_name(index))
    style.side_legend(ax, legend)
    return style.titled(ax, title, style.index_name(index) + _place_name(index), index)


def _place_name(data: Any) -> str:
    for name in ("station", "zone"):
        if name in data.coords:
            return f", {data[name].item()}"
    known = "lat" in data.coords and "lon" in data.coords
    return f" at {float(data['lat']):.2f}°, {float(data['lon']):.2f}°" if known else ""


@public("values", several="values")
@figure
def lines(
    values: Values | Named,
    *,
    across: str | None = None,
    scale: int | None = None,
    label: str | None = None,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Any series over time, as lines on one axis, in any calendar.

    Parameters
    ----------
    values : DataArray, Series, or several by name
        The series of one place. Several are a dict, a Dataset or a DataFrame.
    across : str, optional
        A dimension of members, which are drawn as their median and 10th to 90th percentile.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> rain = gd.sample().pr.sel(lat=18.5, lon=20.5)
    >>> test = gd.backtest(rain, scale=6, lead=1)
    >>> ax = gd.plot.lines(test[["observed", "predicted"]], label="SPI-6")
    """
    named, ax = style.by_name(values, scale), style.axes(ax, _SIZE)
    limits = []
    for (name, array), look in zip(named.items(), style.looks(ls=style.LINES), strict=False):
        edges, rows = _on_steps(ax, style.one_place(array, time_dim(array), across))
        if across in array.dims:
            low, rows, high = pd.DataFrame(rows).quantile([0.1, 0.5, 0.9], axis=1).to_numpy()
            ax.fill_between(edges[:-1], low, high, color=look["color"], alpha=0.25, linewidth=0)
        is_known = np.isfinite(np.r_[np.nan, rows, np.nan])
        if (is_alone := is_known[1:-1] & ~is_known[:-2] & ~is_known[2:]).any():  # has no line
            look = look | {"marker": ".", "markevery": is_alone}
        ax.plot(edges[:-1], rows, linewidth=1.1, label=name, **look)
        limits += [edges[0], edges[-1]]
    if across is not None and not any(across in array.dims for array in named.values()):
        raise OptionError(f"across={across!r} is not a dimension of the values.")
    ax.set_xlim(min(limits), max(limits))
    ax.set_ylabel(style.quantity(*named.values()) if label is None else label)
    style.side_legend(ax, legend and any(named))
    usual = "" if across is None else f"Median and 10th to 90th percentile by {style.words(across)}"
    return style.titled(ax, title, usual, next(iter(named.values())))


@public("index")
@figure
def heatmap(
    index: xr.DataArray,
    *,
    scheme: SchemeLike | None = None,
    cmap: "str | Colormap | None" = None,
    colorbar: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The index of one place by time and scale.

    Parameters
    ----------
    index : DataArray
        An index that was computed with a list of scales.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> rain = gd.sample().pr.sel(lat=18.5, lon=20.5)
    >>> ax = gd.plot.heatmap(gd.spi(rain, scale=range(1, 25)))
    """
    colours = style.index_colours(scheme_of(index, scheme))
    colours |= {} if cmap is None else {"cmap": style.colour_map(cmap)}
    if "scale" not in index.dims:
        raise InputError("This figure needs several scales, as from gd.spi(pr, scale=[1, 3, 12]).")
    index = style.one_place(index, time_dim(index), "scale").sortby("scale")
    edges, values = _on_steps(ax := style.axes(ax, _SIZE), index)
    scales = index["scale"].values
    ax.set_facecolor(style.MISSING)
    drawn = ax.pcolormesh(edges, np.arange(len(scales) + 1), values.T, rasterized=True, **colours)
    shown = slice(None, None, math.ceil(len(scales) / 12))
    ax.set_yticks(np.arange(len(scales))[shown] + 0.5, scales[shown])
    ax.set_ylabel(f"Scale in {index.attrs.get('freq', 'step')}s")
    keys.ColourScale(drawn, style.index_name(index)).attach(ax, colorbar)
    return style.titled(ax, title, f"{style.index_name(index)} by scale{_place_name(index)}", index)


def _dry_classes(result: xr.Dataset) -> list[str]:
    """Those of a result of `gd.drought_area`, driest first."""
    scheme = result.attrs["class_scheme"]
    if scheme == "threshold":
        return result["drought_class"].values.tolist()[:1]
    return list(reversed(CLASSES[1:4] if scheme == "cdi" else read_scheme(scheme).dry))


@figure
def area(
    result: xr.Dataset,
    *,
    scale: int | None = None,
    zone: str | int | None = None,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The share of the area in each dry class over time, with the driest at the bottom.

    Parameters
    ----------
    result : Dataset
        The result of `gd.drought_area`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> ax = gd.plot.area(gd.drought_area(gd.spi(gd.sample().pr, scale=12)))
    """
    style.expect(result, "in_drought", "drought_area")
    result, ax = style.select(result, scale=scale, zone=zone), style.axes(ax, _SIZE)
    shares = style.one_place(result["share"], time_dim(result), "drought_class")
    names = _dry_classes(result)
    edges, shares = _on_steps(ax, shares.sel(drought_class=names))
    stacked, colours = 100 * np.cumsum(shares, axis=1), class_colours(range(-len(names), 0))
    for n in reversed(range(len(names))):
        ax.stairs(stacked[:, n], edges, fill=True, color=colours[n], label=style.words(names[n]))
    _mark_gaps(ax, edges, shares[:, 0])
    whole = "weights" if "weight" in result else "area" if "area" in result else "sites"
    ax.set(ylim=(0, 100), ylabel=f"% of the {whole}")
    style.side_legend(ax, legend)
    return style.titled(
        ax, title, f"Drought by {style.index_name(result)}{_place_name(result)}", result
    )


@public("observed")
@figure
def forecast_fan(
    forecast: xr.Dataset,
    observed: xr.DataArray | None = None,
    *,
    scale: int | None = None,
    history: int = 24,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The mean and quantiles of an outlook at one place, after the observed index.

    Parameters
    ----------
    forecast : Dataset
        The result of `gd.forecast` at one place.
    observed : DataArray, optional
        The index so far, at the same place.
    history : int
        The steps of it to show.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> rain = gd.sample().pr.sel(lat=18.5, lon=20.5)
    >>> outlook = gd.forecast(rain, scale=6, lead=[1, 2, 3, 4], model="conditional")
    >>> ax = gd.plot.forecast_fan(outlook, gd.spi(rain, scale=6))
    """
    style.expect(forecast, "valid_time", "forecast")
    forecast = style.select(forecast[["predicted", "quantiles"]], scale=scale)
    forecast = forecast if "lead" in forecast.dims else forecast.expand_dims("lead")
    forecast = style.one_place(forecast, "lead", "level").sortby(["lead", "level"])
    ax = style.axes(ax, (7.5, 3.2))
    ahead = dates.along(ax, np.atleast_1d(forecast["valid_time"].values))
    start = dates.along(ax, np.atleast_1d(forecast["origin"].values))[0]
    mean, quantiles = forecast.predicted.values, forecast.quantiles.transpose("level", ...).values
    if observed is not None:
        observed = style.select(observed, scale=next(iter(scales_of(forecast)), scale))
        observed = style.one_place(observed, time_dim(observed))
        edges, values = _on_steps(ax, observed)
        now = int(np.abs(edges[:-1] - start).argmin())
        shown = slice(
            max(now + 1 - check_count("history", history), 0), now + 1 + int(forecast["lead"].max())
        )
        ax.plot(edges[:-1][shown], values[shown], ".-", color=style.INK, label="observed")
        ahead, mean = np.append(edges[now], ahead), np.append(values[now], mean)
        quantiles, start = np.insert(quantiles, 0, values[now], axis=1), edges[shown.start]
    levels, blue = forecast["level"].values, style.DISTINCT[0]
    for n in range(len(levels) // 2):
        label = f"{levels[n]:.0%} to {levels[-1 - n]:.0%}"
        band: dict = {"color": blue, "alpha": 0.16 * (n + 1), "label": label}
        band["linewidth"] = 8 if len(ahead) == 1 else 0  # a lone lead has no width of its own
        ax.fill_between(ahead, quantiles[n], quantiles[-1 - n], **band)
    ax.plot(ahead, mean, ".-", color=blue, label="forecast mean")
    scheme = scheme_of(forecast.predicted, forecast.predicted.attrs.get("scheme"))
    _threshold_line(ax, scheme, scheme.threshold)
    ax.set_xlim(start, ahead[-1] + 0.02 * (ahead[-1] - start))
    ax.set_ylabel(style.index_name(forecast))
    style.side_legend(ax, legend)
    return style.titled(
        ax, title, f"Outlook for {style.index_name(forecast)}{_place_name(forecast)}", forecast
    )
