"""How values are spread: histograms, counts of classes, box plots and scatter plots."""

import contextlib
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from gridrought.analysis.scores import scores
from gridrought.cube.tally import uncounted
from gridrought.errors import InputError, OptionError, choose, listed
from gridrought.indices.classes import SchemeLike, scheme_of
from gridrought.plot import style
from gridrought.plot.style import Named, Values, figure, mpl
from gridrought.plot.tables import draw_bars
from gridrought.records.colours import NORMAL_BAR_COLOUR, class_colours
from gridrought.records.flags import flags_of
from gridrought.records.options import check_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NORMAL_SCHEMES = ("mckee", "usdm", "eddi")  # of indices that should be standard normal
_MOST_DOTS, _MOST_GROUPS = 3000, 60


def _counts(array: xr.DataArray, edges: np.ndarray) -> np.ndarray:
    """Dask's arrays are counted block by block."""
    return np.asarray(np.histogram(array.data.astype(float), edges)[0])


def _edges(arrays: list[xr.DataArray], bins: int) -> np.ndarray:
    finite = [array.where(np.isfinite(array)).astype(float) for array in arrays]
    with uncounted():  # a lazy array is read again for its counts
        ends = np.array(dask.compute(*(end for one in finite for end in (one.min(), one.max()))))
    if np.isnan(ends).all():
        raise InputError("There is no value to draw: all are missing.")
    low, high = np.nanmin(ends), np.nanmax(ends)
    edges = mpl.ticker.MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
    edges[0], edges[-1] = min(edges[0], low), max(edges[-1], high)  # against rounding
    return edges


@figure
def histogram(
    values: Values | Named,
    *,
    scale: int | None = None,
    scheme: SchemeLike | None = None,
    bins: int = 30,
    label: str | None = None,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """How often each value occurs, over all times and places.

    An index is filled by class, and a standardized one has the standard normal density over it.
    Several variables are drawn as outlines.

    Parameters
    ----------
    values : DataArray, Series, array, or several by name
        An index or any other variable. Several are a dict, a Dataset or a DataFrame.
    bins : int
        The most bins. Their edges are round numbers.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> ax = gd.plot.histogram(gd.spi(gd.sample().pr.sel(lat=18.5, lon=20.5), scale=3))
    """
    named = {name: style.numbers(one, name) for name, one in style.by_name(values, scale).items()}
    first = next(iter(named.values()))
    edges = _edges([*named.values()], check_count("bins", bins, 2))
    counts = {name: _counts(array, edges) for name, array in named.items()}
    density = {name: n / max(n.sum(), 1) / np.diff(edges) for name, n in counts.items()}
    ax, (heights, *others) = style.axes(ax, (6.4, 3.4)), density.values()
    chosen = scheme_of(first, scheme) if scheme or "scheme" in first.attrs else None
    if others:
        for name, look in zip(density, style.looks(linestyle=style.LINES), strict=False):
            ax.stairs(density[name], edges, linewidth=1.3, label=name, **look)
    elif chosen is None:
        ax.stairs(heights, edges, fill=True, color=style.DISTINCT[0])
    else:
        cuts = np.union1d(edges, np.clip(chosen.limits, edges[0], edges[-1]))
        middles = (cuts[1:] + cuts[:-1]) / 2
        heights, codes = heights[np.searchsorted(edges, middles) - 1], chosen(middles)
        for code, name, colour in style.classes_of(chosen):
            ax.stairs(heights * (codes == code), cuts, fill=True, color=colour, label=name)
    if chosen and chosen.name in _NORMAL_SCHEMES:
        x = np.linspace(-3.5, 3.5, 141)
        normal = np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
        ax.plot(x, normal, color=style.INK, linewidth=1, label="standard normal")
    ax.set(xlabel=style.quantity(*named.values()) if label is None else label, ylabel="Density")
    style.side_legend(ax, legend and bool(others or chosen))
    total = sum(n.sum() for n in counts.values())
    return style.titled(ax, title, f"{total:,} values", first)


def _class_counts(array: xr.DataArray, scheme: SchemeLike | None) -> tuple[pd.Series, Any]:
    """The count of each class by name, and the classes' colours."""
    if scheme or "scheme" in array.attrs or flags_of(array):
        array = style.classed(array, scheme)
    if not (flags := flags_of(array)):
        counts = pd.Series(array.values.ravel()).value_counts().sort_index()
        if len(counts) > _MOST_GROUPS:
            raise InputError(f"These are {len(counts):,} distinct values. Give an index's scheme=.")
        return counts, style.DISTINCT[0]
    codes = sorted(flags)
    counts = _counts(array, np.append(codes, codes[-1] + 1) - 0.5)
    colours: Any = style.DISTINCT[0]
    if "class_scheme" in array.attrs:
        colours = np.where(codes, class_colours(codes), NORMAL_BAR_COLOUR)
    return pd.Series(counts, [style.words(flags[code]) for code in codes]), colours


@figure
def class_counts(
    classes: Values | Named,
    *,
    scale: int | None = None,
    scheme: SchemeLike | None = None,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """How many values fall in each class.

    Parameters
    ----------
    classes : DataArray, Series, array, or several by name
        An index, the result of `gd.classify`, or any labels. Several, such as observed and
        predicted classes, are a dict, a Dataset or a DataFrame.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> ax = gd.plot.class_counts(gd.spi(gd.sample().pr, scale=3), scheme="usdm")
    """
    named = style.by_name(classes, scale)
    found = {name: _class_counts(array, scheme) for name, array in named.items()}
    table = pd.concat({name: counts for name, (counts, _) in found.items()}, axis=1).fillna(0)
    if isinstance(getattr(classes, "dtype", None), pd.CategoricalDtype):  # in their own order
        table = table.reindex(classes.dtype.categories, fill_value=0)  # type: ignore[union-attr]
    if table.empty:
        raise InputError("There is no value to draw: all are missing.")
    colours = None if len(found) > 1 else next(iter(found.values()))[1]
    ax, first = draw_bars(ax, table, colours), next(iter(named.values()))
    ax.set_xlabel("Count")
    style.side_legend(ax, legend and len(found) > 1)
    return style.titled(ax, title, "Classes", first)


def _groups(array: xr.DataArray, by: str | xr.DataArray | None) -> dict[str, np.ndarray]:
    """The finite values of `array` for each label of `by`."""
    if isinstance(by, str) and by not in (*array.coords, *array.dims):
        raise OptionError(f"by={by!r} is not a coordinate. Choose from: {listed(array.coords)}.")
    labels = xr.DataArray("") if by is None else array[by] if isinstance(by, str) else by
    labels = _paired(array, labels, "by=")
    codes, found = pd.factorize(labels.values.ravel(), sort=True)
    if len(found) > _MOST_GROUPS:
        raise OptionError(f"by= has {len(found):,} labels. Give up to {_MOST_GROUPS}.")
    flags, values = flags_of(labels), array.values.ravel()
    names = [style.words(flags[label]) if label in flags else str(label) for label in found]
    groups = {name: values[codes == code] for code, name in enumerate(names)}
    groups = {name: own[np.isfinite(own)] for name, own in groups.items()}
    unlabelled = values[(codes < 0) & np.isfinite(values)]
    return groups | ({"no label": unlabelled} if unlabelled.size else {})


def _paired(array: xr.DataArray, other: xr.DataArray, what: str) -> xr.DataArray:
    """`other` at the labels of `array`."""
    shared = {
        dim: array.indexes[dim] for dim in other.dims if dim in {*array.indexes} & {*other.indexes}
    }
    with contextlib.suppress(KeyError):
        if not all(labels.equals(other.indexes[dim]) for dim, labels in shared.items()):
            other = other.sel(shared)
        if other.sizes.items() <= array.sizes.items():
            return xr.DataArray(other.variable.set_dims(array.sizes))
    raise InputError(
        f"{what} lies along {dict(other.sizes)} and does not cover the values, which lie along "
        f"{dict(array.sizes)}. Select the same times and places of both."
    )


@figure
def boxes(
    values: Values | Named,
    *,
    by: str | xr.DataArray | None = None,
    hue: str | None = None,
    scale: int | None = None,
    label: str | None = None,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Box plots of any values by group, such as a drought statistic by climate zone.

    A box spans the quartiles, with a line at the median and a cross at the mean. Its whiskers
    reach the 5th and 95th percentiles. Each value counts once, whatever the area of its cell.

    Parameters
    ----------
    values : DataArray, Series, array, or several by name
        Any variable. Several are a dict, a Dataset or a DataFrame, and each gets a colour.
    by : str or DataArray, optional
        The groups: the name of a coordinate, or labels such as the `zone` of `gd.aridity`.
    hue : str, optional
        A dimension of one DataArray, such as "scale", each of whose labels gets a colour.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> data = gd.sample()
    >>> stats = gd.drought_stats(gd.spei(data, scale=[3, 6, 12]))
    >>> ax = gd.plot.boxes(stats.mean_duration, by=gd.aridity(data).zone, hue="scale")
    """
    if hue is not None:
        whole = xr.DataArray(values)
        whole = whole if scale is None else style.select(whole, scale=scale)
        labels = whole[choose("hue", hue, whole.dims)].values
        values = {label: whole.isel({hue: n}, drop=True) for n, label in enumerate(labels)}
    named = style.by_name(values, scale, may_pool=isinstance(by, str) and by == "scale")
    found = {name: _groups(style.numbers(array, name), by) for name, array in named.items()}
    names = list(dict.fromkeys(name for own in found.values() for name in own if own[name].size))
    if not names:
        raise InputError("There is no value to draw: all are missing.")
    ax, width = style.axes(ax, (7, 3.4)), 0.8 / len(found)
    line = {"color": style.INK, "linewidth": 0.8}
    look: dict = {f"{part}props": line for part in ("median", "whisker", "cap")}
    look |= {"meanprops": {"marker": "x", "markeredgecolor": "black", "markersize": 4}}
    look |= {"whis": (5, 95), "showfliers": False, "showmeans": True, "manage_ticks": False}
    for n, (name, fill) in enumerate(zip(found, style.looks(hatch=style.HATCHES), strict=False)):
        ax.boxplot(
            [found[name].get(group, []) for group in names],
            positions=np.arange(len(names)) + width * (n - (len(found) - 1) / 2),
            widths=min(0.85 * width, 0.5),
            patch_artist=True,
            boxprops={"facecolor": (fill["color"], 0.6), "hatch": fill["hatch"], "linewidth": 0.6},
            label=name,
            **look,
        )
    ax.set_xticks(range(len(names)), names, rotation=90 if len("".join(names)) > 70 else 0)
    ax.set(xlim=(-0.5, len(names) - 0.5), xlabel=style.words(by) if isinstance(by, str) else "")
    ax.set_ylabel(style.quantity(*named.values()) if label is None else label)
    style.side_legend(ax, legend and len(found) > 1, hue)
    return style.titled(
        ax, title, "Quartiles, and 5th to 95th percentile", next(iter(named.values()))
    )


@figure
def scatter(
    observed: Values,
    predicted: Values,
    *,
    scale: int | None = None,
    labels: tuple[str, str] | None = None,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Predicted against observed values, with the line of equality, the correlation and the RMSE.

    Over 3,000 pairs are drawn as hexagons, darker where there are more, on a logarithmic scale.

    Parameters
    ----------
    observed : DataArray, Series or array
        The values along the bottom. It must cover the times and places of `predicted`.
    predicted : DataArray, Series or array
        The values up the side, in the same units. Pairs that lack a value are not counted.
    labels : pair of str, optional
        The labels of the two axes. By default "Observed" and "Predicted", with the units.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> test = gd.backtest(gd.sample().pr.sel(lat=18.5, lon=20.5), scale=6, lead=1)
    >>> ax = gd.plot.scatter(test.observed, test.predicted)
    """
    across, up = (style.select(xr.DataArray(one), scale=scale) for one in (observed, predicted))
    across, up = (
        style.numbers(across.squeeze(), "observed"),
        style.numbers(up.squeeze(), "predicted"),
    )
    if set(across.dims) != set(up.dims):
        raise InputError(
            f"The observed values lie along {across.dims}, and the predicted along {up.dims}. "
            "Choose one lead, model or place with .sel."
        )
    units = {style.units_label(one.attrs["units"]) for one in (across, up) if "units" in one.attrs}
    if len(units) > 1:
        raise InputError(f"The values are in different units: {listed(sorted(units))}.")
    x, y = _paired(up, across, "The observed").values.ravel(), up.values.ravel()
    x, y = np.array([x, y], float)[:, np.isfinite(x + y)]
    if not x.size:
        raise InputError("There is no value to draw: no pair has both.")
    ax, low, high = style.axes(ax, (4, 4)), min(x.min(), y.min()), max(x.max(), y.max())
    ends = np.array([low, high]) + 0.05 * ((high - low) or 1) * np.array([-1, 1])
    if x.size > _MOST_DOTS:
        blues = mpl.colors.ListedColormap(mpl.colormaps["Blues"](np.linspace(0.25, 1, 64)))
        ax.hexbin(x, y, gridsize=45, bins="log", extent=(*ends, *ends), cmap=blues, linewidths=0.1)
    else:
        ax.scatter(x, y, np.clip(3000 / x.size, 4, 20), style.DISTINCT[0], alpha=0.6, linewidths=0)
    ax.plot(ends, ends, color=style.INK, linewidth=0.7)
    found = scores(y, x, names=["r", "rmse"])
    text = f"r = {found['r']:.2f}\nRMSE = {found['rmse']:.3g}\nn = {x.size:,}"
    ax.text(0.04, 0.97, text, va="top", size="small", transform=ax.transAxes)
    unit = "".join(f" ({unit})" for unit in units if unit)
    names = labels or (f"Observed{unit}", f"Predicted{unit}")
    ax.set(aspect=1, xlim=ends, ylim=ends, xlabel=names[0], ylabel=names[1])
    return style.titled(ax, title, "", up)
