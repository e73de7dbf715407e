"""Colour bars and legends, for one panel or shared by several."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from gridrought.errors import InputError
from gridrought.plot import style
from gridrought.plot.style import figure, mpl

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import Collection
    from matplotlib.colorbar import Colorbar
    from matplotlib.legend import Legend

_KEPT_AS = "_gridrought_colours"


@dataclass(frozen=True)
class ColourScale:
    """What the colours of `drawn` mean. `names` are those of classes, by code."""

    drawn: "Collection"
    label: str = ""
    names: dict[int, str] = field(default_factory=dict)
    extend: str = "neither"

    def attach(self, ax: "Axes", with_bar: bool) -> None:
        setattr(ax, _KEPT_AS, self)
        if with_bar:
            colorbar(ax)

    @property
    def meaning(self) -> tuple:
        drawn, names = self.drawn, tuple(self.names.values())
        colours = drawn.cmap(np.linspace(0, 1, 256)).tobytes()  # made-up ramps all have one name
        return drawn.get_clim(), type(drawn.norm), colours, names


@figure
def colorbar(axes: "Axes | Sequence[Axes] | np.ndarray", **options: Any) -> "Colorbar":
    """One colour bar for maps that were drawn with `colorbar=False`.

    It has a key for grey if any value is missing.

    Parameters
    ----------
    axes : Axes, or a list or array of them
        The maps. They must all have the same colours and limits.
    **options
        Those of `matplotlib.figure.Figure.colorbar`, such as `location="bottom"`.

    Returns
    -------
    matplotlib.colorbar.Colorbar
        The bar.

    Examples
    --------
    >>> import gridrought as gd
    >>> import matplotlib.pyplot as plt
    >>> spi = gd.spi(gd.sample().pr, scale=3)
    >>> figure, axes = plt.subplots(1, 2, figsize=(8, 2.8), sharey=True, layout="constrained")
    >>> for ax, time in zip(axes, ["1999-06", "2003-10"]):
    ...     ax = gd.plot.class_map(spi, time=time, ax=ax, colorbar=False)
    >>> bar = gd.plot.colorbar(axes)
    """
    panels = list(np.ravel(np.array(axes, object)))
    scales: list[ColourScale] = [getattr(ax, _KEPT_AS) for ax in panels if hasattr(ax, _KEPT_AS)]
    if len({scale.meaning for scale in scales}) != 1:
        raise InputError(
            "A colour bar needs maps of gd.plot that all have the same colours. Give each the "
            "same scheme, or the same cmap, vmin and vmax."
        )
    scale, has_gaps = scales[0], any(np.ma.is_masked(s.drawn.get_array()) for s in scales)
    label = scale.label if len({s.label for s in scales}) == 1 else ""
    look = {"pad": 0.03, "label": label, "extend": scale.extend, "shrink": 0.86 if has_gaps else 1}
    bar = panels[0].figure.colorbar(scale.drawn, ax=panels, **look | options)
    if scale.names:
        bar.set_ticks(list(scale.names), labels=list(scale.names.values()))
        bar.ax.tick_params(length=0)
    if has_gaps:
        is_upright = bar.orientation == "vertical"
        offset = 0.11 if scale.extend == "neither" else 0.16
        key = bar.ax.inset_axes(
            (0, -offset, 1, 0.06) if is_upright else (1.02 + offset, 0, 0.06, 1)
        )
        key.set(facecolor=style.MISSING, xticks=[], yticks=[])
        (key.yaxis if is_upright else key.xaxis).set_ticks([0.5], ["no value"])
        key.tick_params(length=0, labelleft=False, labelright=True)
        key.spines[:].set_visible(True)
    return bar


def _colour(handle: Any) -> list[float]:
    """That of an entry of a legend: a line, a patch, a collection or a group of bars."""
    if isinstance(handle, mpl.container.Container):
        handle = handle[0]
    if isinstance(handle, mpl.lines.Line2D):
        return [*mpl.colors.to_rgba(handle.get_color())]
    return [*np.ravel(handle.get_facecolor())[:4], *np.ravel(handle.get_edgecolor())[:4]]


@figure
def legend(axes: "Axes | Sequence[Axes] | np.ndarray", **options: Any) -> "Legend":
    """One legend, below the figure, for panels that were drawn with `legend=False`.

    Parameters
    ----------
    axes : Axes, or a list or array of them
        The panels. An entry that several have is listed once.
    **options
        Those of `matplotlib.figure.Figure.legend`, such as `ncols=3`.

    Returns
    -------
    matplotlib.legend.Legend
        The legend.

    Examples
    --------
    >>> import gridrought as gd
    >>> import matplotlib.pyplot as plt
    >>> rain = gd.sample().pr.sel(lat=18.5, lon=20.5)
    >>> figure, axes = plt.subplots(2, figsize=(8, 4.5), sharex=True, layout="constrained")
    >>> for ax, scale in zip(axes, [3, 12]):
    ...     ax = gd.plot.series(gd.spi(rain, scale=scale), ax=ax, legend=False)
    >>> legend = gd.plot.legend(axes)
    """
    panels = np.ravel(np.array(axes, object))
    entries: dict[str, Any] = {}
    for ax in panels:
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            if _colour(entries.setdefault(label, handle)) != _colour(handle):
                raise InputError(
                    f"{label!r} has different colours in the panels, so they cannot share a "
                    "legend. Give each the same series in the same order."
                )
    page = panels[0].figure
    makes_room = isinstance(page.get_layout_engine(), mpl.layout_engine.ConstrainedLayoutEngine)
    look = {"loc": "outside lower center" if makes_room else "lower center", "ncols": 4}
    return page.legend(entries.values(), entries.keys(), **look | options)
