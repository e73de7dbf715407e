"""Maps of grids and stations."""

import inspect
import math
from collections.abc import Callable, Sized
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, get_args

import dask
import numpy as np
import xarray as xr

from gridrought.errors import OptionError, choose
from gridrought.indices.classes import SchemeLike, scheme_of
from gridrought.plot import canvas, geography, keys, style
from gridrought.plot.style import P, R, figure, mpl
from gridrought.records.colours import colours_of
from gridrought.records.flags import flags_of
from gridrought.records.inputs import public
from gridrought.records.options import check_count, check_number
from gridrought.records.periods import PeriodLike, within
from gridrought.records.timeaxis import time_dim
from gridrought.records.units import find_conversion
from gridrought.spatial.zones import Zones, zone_shapes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap, Normalize
    from matplotlib.figure import Figure

_SIZE = (6.8, 4.4)
_MOST_DOTS_ACROSS = 50
_UNITS_OF_CHANGE = {"frequency": "share of the time", "events": "events per decade"}
_MOST_PANELS = 60


class Overlays(TypedDict, total=False):
    """What any map may have drawn on it. Synthetic data has no coastlines unless they are asked."""

    coastlines: bool
    borders: bool
    zones: Zones | None
    name_column: str | None
    names: bool


class MapOptions(Overlays, total=False):
    """The options of every single map."""

    ax: "Axes | None"
    cmap: "str | Colormap | None"
    colorbar: bool
    title: str | None


def _show(
    field: xr.DataArray,
    colours: dict[str, Any],
    key: dict[str, Any],
    heading: str,
    *,
    ax: "Axes | None" = None,
    cmap: "str | Colormap | None" = None,
    colorbar: bool = True,
    title: str | None = None,
    coastlines: bool | None = None,
    borders: bool = False,
    zones: Zones | None = None,
    name_column: str | None = None,
    names: bool = False,
) -> canvas.Canvas:
    if (names or name_column is not None) and zones is None:
        raise OptionError("names and name_column are for the names of zones. Pass those as zones=.")
    if cmap is not None:
        own = style.colour_map(cmap)
        colours = colours | {"cmap": own.resampled(colours["cmap"].N) if "names" in key else own}
    panel = canvas.draw(style.axes(ax, _SIZE), field, **colours)
    shapes = None if zones is None else zone_shapes(zones, name_column)
    outlines = None if shapes is None else geography.rings(shapes)
    if outlines is not None and isinstance(panel.drawn, mpl.collections.PathCollection):
        panel.include(outlines)
    if coastlines or (coastlines is None and "synthetic" not in field.attrs):
        panel.lines(geography.natural_earth("coastlines"), color=style.INK, linewidth=0.5)
    if borders:
        panel.lines(
            geography.natural_earth("borders"), color=style.INK, linewidth=0.5, linestyle="--"
        )
    if outlines is not None:
        panel.outline(outlines)
    if names:
        panel.name(shapes)
    keys.ColourScale(panel.drawn, **key).attach(panel.ax, colorbar)
    style.titled(panel.ax, title, heading, field)
    return panel


def _map(draw: Callable[P, R]) -> Callable[P, R]:
    """A public map, whose signature lists the options that it passes on to `_show`."""
    signature = inspect.signature(draw)
    *own, passed_on = signature.parameters.values()
    names = get_args(passed_on.annotation)[0].__annotations__
    shared = [one for one in inspect.signature(_show).parameters.values() if one.name in names]
    draw.__signature__ = signature.replace(parameters=[*own, *shared])  # type: ignore[attr-defined]
    return figure(draw)


def _mark(panel: canvas.Canvas, is_marked: xr.DataArray, size: float, **look: Any) -> None:
    lon, lat, marked = canvas.places(canvas.thinned(is_marked, _MOST_DOTS_ACROSS))
    points = panel.project(lon[marked > 0], lat[marked > 0])
    panel.ax.scatter(*points, size, "k", zorder=4, path_effects=style.casing(1.6), **look)


def _dated(field: xr.DataArray) -> str:
    names = [name for name in ("valid_time", "time") if name in field.coords]
    return f", {style.date_label(field, names[0])}" if names else ""


def _as_classes(
    index: xr.DataArray, scheme: SchemeLike | None
) -> tuple[xr.DataArray, dict, dict, str]:
    """The classes, their colours, their key, and what to call them."""
    classes = style.classed(index, scheme)
    names = {code: style.words(name) for code, name in flags_of(classes).items()}
    codes = range(min(names), max(names) + 1)
    is_drought = "class_scheme" in classes.attrs
    shades = (
        colours_of(classes)
        if is_drought
        else mpl.colormaps["viridis_r"](np.linspace(0, 0.9, len(codes)))
    )
    cmap = mpl.colors.ListedColormap(shades)
    colours = {"cmap": cmap, "vmin": min(names) - 0.5, "vmax": max(names) + 0.5}
    called = "Drought classes" if is_drought else classes.attrs.get("long_name", "Classes")
    called = called if flags_of(index) else style.index_name(index)
    return classes, colours, {"names": names}, called


@public("index")
@_map
def index_map(
    index: xr.DataArray,
    *,
    time: PeriodLike | None = None,
    scale: int | None = None,
    scheme: SchemeLike | None = None,
    **options: Unpack[MapOptions],
) -> "Axes":
    """An index at one time: brown is dry, teal wet and grey missing.

    Parameters
    ----------
    index : DataArray
        An index on a grid or at stations.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the map.

    Examples
    --------
    >>> import gridrought as gd
    >>> ax = gd.plot.index_map(gd.spi(gd.sample().pr, scale=3), time="1999-04")
    """
    chosen, field = scheme_of(index, scheme), style.select(index, time=time, scale=scale)
    field, name = style.numbers(canvas.thinned(field)), style.index_name(field)
    key = {"label": f"{name} ({'high' if chosen.dry_is_high else 'low'} is dry)"}
    return _show(field, style.index_colours(chosen), key, name + _dated(field), **options).ax


@public("index")
@_map
def class_map(
    index: xr.DataArray,
    *,
    time: PeriodLike | None = None,
    scale: int | None = None,
    scheme: SchemeLike | None = None,
    **options: Unpack[MapOptions],
) -> "Axes":
    """The named drought classes at one time.

    Parameters
    ----------
    index : DataArray
        An index, the result of `gd.classify`, or other named codes such as `gd.aridity`'s zones.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the map.

    Examples
    --------
    >>> import gridrought as gd
    >>> from shapely import box
    >>> zones = {"Coast": box(8, 21, 16, 31), "Plateau": box(16, 21, 27, 31)}
    >>> spi = gd.spi(gd.sample().pr, scale=3)
    >>> ax = gd.plot.class_map(spi, time="1999-04", zones=zones, names=True)
    """
    field = canvas.thinned(style.select(index, time=time, scale=scale))
    classes, colours, key, name = _as_classes(field, scheme)
    return _show(classes, colours, key, name + _dated(field), **options).ax


@public("index")
@_map
def small_multiples(
    index: xr.DataArray,
    *,
    times: PeriodLike | None = None,
    scale: int | None = None,
    scheme: SchemeLike | None = None,
    columns: int = 4,
    **overlays: Unpack[Overlays],
) -> "Figure":
    """Maps of the drought classes at several times, with one colour bar.

    Parameters
    ----------
    index : DataArray
        An index, or the result of `gd.classify`, on a grid or at stations.
    times : period or list, optional
        Up to 60 steps: a list of them, a slice or a year. By default the last 12.
    columns : int
        The maps in a row.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, with axes for each map.

    Examples
    --------
    >>> import gridrought as gd
    >>> spi = gd.spi(gd.sample().pr, scale=3)
    >>> figure = gd.plot.small_multiples(spi, times=slice("1999-03", "1999-08"), columns=3)
    """
    index, dim = style.select(index, scale=scale), time_dim(index)
    if isinstance(times, Sized) and not isinstance(times, str):
        fields = [style.select(index, time=time) for time in times]  # type: ignore[union-attr]
    else:
        index = index if times is None else within(index, times, "times")
        rows = index.indexes[dim].argsort()
        fields = [index.isel({dim: n}) for n in (rows[-12:] if times is None else rows)]
    if not 1 <= len(fields) <= _MOST_PANELS:
        raise OptionError(f"times={times!r} gives {len(fields)} maps. Choose 1 to {_MOST_PANELS}.")
    columns = min(check_count("columns", columns, 1), len(fields))
    rows = math.ceil(len(fields) / columns)
    page = style.new_figure((2.2 * columns + 1.6, 1.9 * rows + 0.5))
    if (zones := overlays.get("zones")) is not None:  # read once
        overlays |= {"zones": zone_shapes(zones, overlays.get("name_column")), "name_column": None}
    panels = [page.add_subplot(rows, columns, n + 1) for n in range(len(fields))]
    small = (canvas.thinned(field, canvas.MOST_CELLS_ACROSS // 3) for field in fields)
    for ax, field in zip(panels, dask.compute(*small), strict=True):
        classes, colours, key, name = _as_classes(field, scheme)
        _show(classes, colours, key, "", ax=ax, colorbar=False, **overlays)
        ax.set(xticks=[], yticks=[])
        ax.set_title(style.date_label(field, str(dim)), size=9)
    keys.colorbar(panels, aspect=12 * rows)
    page.suptitle(name + style.synthetic_mark(index), x=0.01, ha="left")
    return page


def _centred(field: xr.DataArray, cmap: str, most: float = np.inf) -> dict[str, Any]:
    sizes = np.abs(field.values[np.isfinite(field.values)])
    reach = min(np.quantile(sizes, 0.98) if sizes.any() else 1, most) or sizes.max()
    return {"cmap": mpl.colormaps[cmap], "vmin": -reach, "vmax": reach}


@_map
def value_map(
    field: xr.DataArray,
    *,
    vmin: float | None = None,
    vmax: float | None = None,
    norm: "Normalize | None" = None,
    **options: Unpack[MapOptions],
) -> "Axes":
    """Any field, such as one of `gd.drought_stats`.

    A field of both signs gets diverging colours, centred on zero.

    Parameters
    ----------
    field : DataArray
        One value for each cell or station.
    vmin, vmax : float, optional
        The values at the ends of the colours, in the field's units.
    norm : Normalize, optional
        A matplotlib norm in their place, such as a logarithmic one.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the map.

    Examples
    --------
    >>> import gridrought as gd
    >>> ax = gd.plot.value_map(gd.drought_stats(gd.spi(gd.sample().pr, scale=6)).max_duration)
    """
    field = style.numbers(canvas.thinned(field).compute())
    units = str(field.attrs.get("units", "1"))
    colours: dict[str, Any] = {"cmap": mpl.colormaps["YlOrBr"]}
    key = {"label": style.units_label(units)}
    if (field.min() if vmin is None else vmin) < 0 < (field.max() if vmax is None else vmax):
        colours = _centred(field, "RdBu_r" if find_conversion(units, "tas") else "RdBu")
        key["extend"] = "both"
    limits = {"vmin": vmin, "vmax": vmax, "norm": norm}
    if any(limit is not None for limit in limits.values()):
        colours = {"cmap": colours["cmap"], **limits}
    heading = field.attrs.get("long_name", str(field.name)) + _dated(field)
    return _show(field, colours, key, heading, **options).ax


@_map
def trend_map(
    trend: xr.Dataset,
    *,
    scale: int | None = None,
    vmax: float | None = None,
    dry: str | None = None,
    **options: Unpack[MapOptions],
) -> "Axes":
    """The slopes of a trend: dotted where significant, and paler elsewhere.

    Parameters
    ----------
    trend : Dataset
        The result of `gd.trend`.
    vmax : float, optional
        The size of slope at the ends of the colours, in the slope's units.
    dry : str, optional
        Whether "low" or "high" values are dry, so that drying is brown. By default as an index's
        scheme says. Any other variable is then blue where it falls and red where it rises.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the map.

    Examples
    --------
    >>> import gridrought as gd
    >>> ax = gd.plot.trend_map(gd.trend(gd.spi(gd.sample().pr)))
    """
    style.expect(trend, "significant", "trend")
    trend = style.select(trend[["slope", "significant"]], scale=scale).compute()
    name, slope = style.index_name(trend), trend["slope"]
    ramps = {"low": style.DRY_TO_WET, "high": f"{style.DRY_TO_WET}_r"}
    dry = dry or {"below": "low", "above": "high"}.get(trend.attrs.get("dry_side", ""))
    colours = _centred(slope, ramps[choose("dry", dry, ramps)] if dry else "RdBu_r")
    # Without its darkest ends, which would fade to the grey of no value.
    colours["cmap"] = mpl.colors.ListedColormap(colours["cmap"](np.linspace(0.12, 0.88, 255)))
    colours |= {} if vmax is None else {"vmin": -vmax, "vmax": vmax}
    key = {"label": f"Sen's slope ({style.units_label(slope.attrs['units'])})", "extend": "both"}
    heading = f"Trend in {name}, {trend.attrs.get('period', '')}"
    panel = _show(slope, colours, key, heading, **options)
    is_faint = canvas.places(canvas.thinned(slope.notnull() & ~(trend["significant"] > 0)))[2]
    alpha: Any = np.where(is_faint, 0.4, 1)
    panel.drawn.set_alpha(alpha if alpha.ndim == 2 and min(alpha.shape) > 1 else alpha.ravel())
    _mark(panel, trend["significant"], 4, linewidths=0)
    found = "Dots: significant" if (trend["significant"] > 0).any() else "Nothing is significant"
    panel.ax.set_xlabel(f"{found}, allowing for false discoveries")
    return panel.ax


@_map
def change_map(
    change: xr.Dataset,
    *,
    measure: str = "frequency",
    level: float | None = None,
    scale: int | None = None,
    agreement: float = 0.8,
    **options: Unpack[MapOptions],
) -> "Axes":
    """The change in drought between two periods, crossed where the members disagree.

    Parameters
    ----------
    change : Dataset
        The result of `gd.change`.
    measure : str
        "frequency", "events", "duration", "severity" or "volume".
    level : float, optional
        The warming level to show, in degrees, if the result has several.
    agreement : float
        A cell is crossed if under this share of the members have the sign of their median.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the map.

    Examples
    --------
    >>> import gridrought as gd
    >>> import xarray as xr
    >>> runs = xr.concat([gd.sample(shape=(12, 16), seed=n).pr for n in range(5)], "member")
    >>> spi = gd.spi(runs, scale=6, calibration=(1981, 2000))
    >>> change = gd.change(spi, reference=(1981, 2000), future=(2001, 2020), across="member")
    >>> ax = gd.plot.change_map(change)
    """
    style.expect(change, "frequency_change", "change")
    agreement = check_number("agreement", agreement, 0, 1)
    measures = [str(n).removesuffix("_change") for n in change if str(n).endswith("_change")]
    choose("measure", measure, measures)
    names = [n for n in change if str(n).startswith(measure)]
    chosen = style.select(change[names], warming_level=level, scale=scale).compute()
    field, attrs = chosen[f"{measure}_change"], change.attrs
    colours = _centred(field, style.DRY_TO_WET + ("_r" if attrs["side"] == "dry" else ""))
    units = style.units_label(field.attrs["units"]) or _UNITS_OF_CHANGE.get(measure)
    key = {"label": f"Change ({units})" if units else "Change", "extend": "both"}
    when = (
        f"in {attrs['future']}"
        if "future" in attrs
        else f"at {chosen['warming_level'].item():g} °C"
    )
    what = f"{'drought' if attrs['side'] == 'dry' else 'wet spell'} {measure}"
    heading = f"{style.index_name(chosen)}: change in {what}\n{when}, from {attrs['reference']}"
    panel = _show(field, colours, key, heading, **options)
    if "across" in attrs:
        _mark(panel, chosen[f"{measure}_agreement"] < agreement, 9, marker="x", linewidths=0.5)
        panel.ax.set_xlabel(f"Median. Crosses: under {agreement:.0%} agree on the sign")
    return panel.ax


@_map
def skill_map(
    backtest: xr.Dataset,
    *,
    baseline: str | None = None,
    score: str = "skill",
    lead: int | None = None,
    scale: int | None = None,
    model: str | None = None,
    vmax: float | None = None,
    **options: Unpack[MapOptions],
) -> "Axes":
    """Where a forecast beats a baseline (blue) or trails it (red).

    Parameters
    ----------
    backtest : Dataset
        The result of `gd.backtest`.
    baseline : str, optional
        "conditional" (the default), "persistence" or "climatology".
    score : str
        "skill", which is that of the mean squared error, "crps_skill" or "brier_skill".
    model : str, optional
        The model to show, if the result has several.
    vmax : float, optional
        The size of skill at the ends of the colours.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the map.

    Examples
    --------
    >>> import gridrought as gd
    >>> test = gd.backtest(gd.sample(shape=(12, 16)).pr, scale=3, lead=1, model="conditional")
    >>> ax = gd.plot.skill_map(test, baseline="persistence")
    """
    style.expect(backtest, "skill", "backtest")
    scores = {"skill": "MSE", "crps_skill": "CRPS", "brier_skill": "Brier score"}
    label = f"Share of the baseline's {scores[choose('score', score, scores)]} removed"
    chosen = style.select(backtest[[score]], baseline=baseline, lead=lead, scale=scale, model=model)
    field = canvas.thinned(chosen[score]).compute().assign_attrs(chosen.attrs)
    colours = _centred(field, "RdBu", most=1) | ({"vmin": -vmax, "vmax": vmax} if vmax else {})
    lead, baseline = int(chosen["lead"]), chosen["baseline"].item()
    text = f"{style.index_name(chosen)} at lead {lead}: skill over {baseline}"
    return _show(field, colours, {"label": label, "extend": "both"}, text, **options).ax
