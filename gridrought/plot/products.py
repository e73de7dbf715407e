"""Products against gauges: figures of `gd.evaluate_products`."""

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from gridrought.errors import OptionError
from gridrought.plot import style
from gridrought.plot.style import figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CORRELATIONS = np.array([0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_KINDS = {"product": "", "left out": " (gauges left out)", "circular": " (at its own gauges)"}


def _labels(evaluation: xr.Dataset) -> list[str]:
    pairs = zip(evaluation["product"].values, evaluation["kind"].values, strict=True)
    return [(str(n) if kind == "product" else style.words(n)) + _KINDS[kind] for n, kind in pairs]


def _taylor_grid(ax: "Axes", reach: float, lowest: float) -> None:
    angles = np.linspace(0, np.arccos(lowest), 200)
    for radius, line in [(1, "--"), (reach, "-")]:
        ax.plot(radius * np.cos(angles), radius * np.sin(angles), line, color=style.INK, lw=0.8)
    for r in np.unique([*_CORRELATIONS, *(lowest * _CORRELATIONS)]):
        end = reach * np.array([r, np.sqrt(1 - r * r)])
        ax.plot([0, end[0]], [0, end[1]], color=style.MISSING, linewidth=0.5, zorder=0)
        ax.annotate(f"{abs(r) if r == 0 else r:g}", end * 1.045, ha="center", va="center", size=8)
    ax.annotate("Correlation", (0.8 * reach,) * 2, rotation=-45, ha="center", va="center")
    x, y = np.meshgrid(np.linspace(lowest * reach, reach, 300), np.linspace(0, reach, 300))
    error = np.where(np.hypot(x, y) <= reach, np.hypot(x - 1, y), np.nan)
    ax.clabel(
        ax.contour(x, y, error, 6, colors="#8a9a8a", linewidths=0.6, linestyles=":"), fontsize=7
    )
    ax.set(aspect=1, xlim=(lowest * reach, reach * 1.08), ylim=(0, reach * 1.08), yticks=[])
    ax.spines["left"].set(bounds=(0, reach), visible=not lowest)
    ax.spines["bottom"].set_bounds(lowest * reach, reach)
    ax.set_xticks([tick for tick in ax.get_xticks() if 0 <= tick <= reach])
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel("Spread and (dotted) centred RMSE,\nin the gauges' standard deviations")


@figure
def taylor(
    evaluation: xr.Dataset,
    *,
    zone: str | int | None = None,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """A Taylor diagram of products against gauges, divided by the gauges' spread.

    The nearer a product lies to the star, the better it follows the gauges, bias apart.

    Parameters
    ----------
    evaluation : Dataset
        The result of `gd.evaluate_products`.
    zone : str or int, optional
        The zone whose gauges count. By default all do.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    References
    ----------
    Taylor (2001), Summarizing multiple aspects of model performance in a single diagram.

    Examples
    --------
    >>> import gridrought as gd
    >>> truth = gd.sample(shape=(12, 16)).pr
    >>> gauges = gd.at_stations(truth, {"A": (13, 21), "B": (17, 15), "C": (15, 27)})
    >>> products = {"too wet": truth.copy(data=1.3 * truth), "misplaced": truth.shift(lat=1)}
    >>> ax = gd.plot.taylor(gd.evaluate_products(products, gauges))
    """
    style.expect(evaluation, "overall", "evaluate_products")
    if zone is not None and "by_zone" not in evaluation:
        raise OptionError(f"zone={zone!r} needs zones: pass zones= to gd.evaluate_products.")
    table = evaluation.overall if zone is None else style.select(evaluation.by_zone, zone=zone)
    r = table.sel(score="r").values
    spread = (table.sel(score="std_estimate") / table.sel(score="std_observed")).values
    ax = style.axes(ax, (7.5, 4.8))
    _taylor_grid(ax, max(1.4, 1.1 * np.nanmax(spread, initial=0)), -1 if (r < 0).any() else 0)
    ax.plot(1, 0, "*", color="black", markersize=13, clip_on=False, label="gauges")
    colours, markers = cycle(style.DISTINCT), cycle("osD^vPX<>")
    for label, cosine, radius in zip(_labels(evaluation), r, spread, strict=True):
        x, y = radius * cosine, radius * np.sqrt(max(1 - cosine**2, 0))
        ax.plot(x, y, next(markers), color=next(colours), ms=7, mec="white", mew=0.5, label=label)
    style.side_legend(ax, legend)
    where = "" if zone is None else f", {zone}"
    return style.titled(
        ax, title, f"{evaluation.attrs['variable']} against gauges{where}", evaluation
    )


@figure
def violins(
    evaluation: xr.Dataset,
    *,
    zone: str | int | None = None,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Each product's errors at the gauges: the central 98 %, with quartiles and median.

    Parameters
    ----------
    evaluation : Dataset
        The result of `gd.evaluate_products`.
    zone : str or int, optional
        The zone whose gauges count. By default all do.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> truth = gd.sample(shape=(12, 16)).pr
    >>> gauges = gd.at_stations(truth, {"A": (13, 21), "B": (17, 15), "C": (15, 27)})
    >>> products = {"too wet": truth.copy(data=1.3 * truth), "misplaced": truth.shift(lat=1)}
    >>> ax = gd.plot.violins(gd.evaluate_products(products, gauges))
    """
    style.expect(evaluation, "estimate", "evaluate_products")
    errors = evaluation.estimate - evaluation.observed
    if zone is not None:
        if zone not in evaluation.get("station_zone", ()):
            raise OptionError(f"zone={zone!r} has no gauges. Name one of the evaluation's zones.")
        errors = errors.where(evaluation["station_zone"] == zone)
    labels = _labels(evaluation)
    ax = style.axes(ax, (7.5, 1.2 + 0.45 * len(labels)))
    for row, (values, colour) in enumerate(zip(errors.values, cycle(style.DISTINCT), strict=False)):
        if not np.isfinite(values).any():
            continue
        central = np.nanquantile(values, np.linspace(0.01, 0.99, 981))
        parts: dict = ax.violinplot(
            central, [row], orientation="horizontal", widths=0.85, showextrema=False
        )
        parts["bodies"][0].set(facecolor=colour, alpha=0.6)
        low, median, high = np.nanquantile(values, [0.25, 0.5, 0.75])
        ax.plot([low, high], [row, row], color=style.INK, linewidth=3)
        ax.plot(median, row, "o", color="white", markersize=3.5, markeredgecolor=style.INK)
    ax.axvline(0, color=style.INK, linewidth=0.6, zorder=0)
    ax.set_yticks(range(len(labels)), labels)
    ax.set(
        ylim=(len(labels) - 0.4, -0.6), xlabel=f"Estimate less gauge ({evaluation.attrs['units']})"
    )
    where = "" if zone is None else f", {zone}"
    return style.titled(ax, title, f"Errors in {evaluation.attrs['variable']}{where}", evaluation)
