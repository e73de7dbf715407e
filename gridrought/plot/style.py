"""Colours, labels and the frame that all figures share."""

import functools
import inspect
import itertools
import textwrap
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt
import pandas as pd
import xarray as xr

from gridrought.cube.tally import tallied
from gridrought.docstrings import with_shared_options
from gridrought.errors import InputError, OptionError, choose, import_extra, listed
from gridrought.indices.classes import Scheme, SchemeLike, classify, read_scheme
from gridrought.records.colours import MISSING_COLOUR, NORMAL_BAR_COLOUR, class_colours
from gridrought.records.flags import flags_of
from gridrought.records.inputs import as_xarray
from gridrought.records.missing import without_codes
from gridrought.records.options import plain
from gridrought.records.periods import within
from gridrought.records.provenance import made_with
from gridrought.records.timeaxis import dated_dims

if TYPE_CHECKING:
    from matplotlib.axes import Axes

mpl = import_extra("matplotlib", "plot")
import_extra("matplotlib.figure", "plot")  # and with it `mpl.ticker`, `mpl.lines` and so on
import_extra("matplotlib.patheffects", "plot")

P = ParamSpec("P")
R = TypeVar("R")
Values: TypeAlias = xr.DataArray | pd.Series | npt.ArrayLike
Named: TypeAlias = Mapping[Any, Values] | pd.DataFrame

# Brown to teal, and Okabe and Ito's set: both stay apart in every common colour blindness.
DRY_TO_WET = "BrBG"
DISTINCT = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933"]
LINES = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1))]
HATCHES = [None, "////", "....", "xxxx"]
MISSING, INK = MISSING_COLOUR, "#333333"
_SETTINGS = {
    "text.parse_math": False,  # names from users' files stay text
    "font.size": 9,
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_USUAL_LABELS = {"season": "all", "baseline": "conditional"}
_SHARED_OPTIONS = """Parameters
----------
time : str, date or int, optional
    The step to show, such as "2019-08". By default the last.
scale : int, optional
    The scale to show, if the data has several.
lead : int, optional
    The lead to show, if the result has several.
season : str, optional
    The season to show, among those that `gd.verify` scored. By default the whole year.
zone : str or int, optional
    The zone to show, if the result has several.
label : str, optional
    What the values are, with their units. By default from their attributes.
legend : bool
    Whether to draw the legend. `gd.plot.legend` draws one for several panels.
colorbar : bool
    Whether to draw the colour bar. `gd.plot.colorbar` draws one for several panels.
cmap : str or Colormap, optional
    A matplotlib colour map, in place of the usual one.
title : str, optional
    A title in place of the usual one, which says so if the data is synthetic.
ax : Axes, optional
    The matplotlib axes to draw in; for a map, cartopy's too. By default those of a new figure.
coastlines : bool, optional
    Whether to draw Natural Earth's coastlines. By default they are drawn, but for synthetic data.
borders : bool
    Whether to draw Natural Earth's national borders, some of which are disputed.
zones : path, GeoDataFrame, dict or DataArray, optional
    Zones to outline, such as districts, given as for `gd.zonal_mean`.
name_column : str, optional
    The column that names the polygons.
names : bool
    Whether to write each zone's name in it. The map says how many found no room.
"""


def styled(draw: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(draw)
    def styled_draw(*args: P.args, **kwargs: P.kwargs) -> R:
        # rc_context would also undo the interactive mode that a notebook turns on with its first
        # figure, and then none would be shown.
        before = {name: mpl.rcParams[name] for name in _SETTINGS}
        unset = [name for name, value in before.items() if value == mpl.rcParamsDefault[name]]
        mpl.rcParams.update({name: _SETTINGS[name] for name in unset})  # the user's own stand
        try:
            with tallied():
                return draw(*args, **kwargs)
        finally:
            mpl.rcParams.update(before)

    return styled_draw


def figure(draw: Callable[P, R]) -> Callable[P, R]:
    """A public figure: it is `styled`, and its docstring gains the options that figures share."""
    own = inspect.cleandoc(draw.__doc__ or "").replace("Parameters\n----------\n", _SHARED_OPTIONS)
    draw.__doc__ = with_shared_options(own, inspect.signature(draw))
    return styled(draw)


def new_figure(size: tuple[float, float]) -> Any:
    return import_extra("matplotlib.pyplot", "plot").figure(figsize=size, layout="compressed")


def axes(ax: "Axes | None", size: tuple[float, float]) -> "Axes":
    ax = new_figure(size).add_subplot() if ax is None else ax
    ax.tick_params(labelsize=mpl.rcParams["xtick.labelsize"])  # it may be older than our settings
    return ax


def titled(ax: "Axes", title: str | None, usual: str, source: object = None) -> "Axes":
    """Set the user's `title`, or else the usual one, with a mark if `source` is synthetic."""
    if title is None:
        mark = synthetic_mark(source)
        title = usual + mark if usual else mark.strip(" ()")
    ax.set_title(title)
    return ax


def synthetic_mark(source: Any) -> str:
    return " (synthetic data)" if "synthetic" in getattr(source, "attrs", ()) else ""


def side_legend(ax: "Axes", is_wanted: bool, heading: object = None) -> None:
    if is_wanted:
        look: dict = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}
        ax.legend(title=words(heading) if heading else None, **look)


def unit_square(ax: "Axes | None", xlabel: str, ylabel: str) -> "Axes":
    """Axes from 0 to 1, with their diagonal."""
    ax = axes(ax, (6.4, 4.2))
    ax.plot([0, 1], [0, 1], color=MISSING, linewidth=0.8)
    ax.set(aspect=1, xlim=(0, 1), ylim=(0, 1), xlabel=xlabel, ylabel=ylabel)
    return ax


def casing(width: float, alpha: float = 1) -> list[Any]:
    """Path effects for a white edge, with which black shows on the darkest colour too."""
    return [mpl.patheffects.withStroke(linewidth=width, foreground="white", alpha=alpha)]


def words(name: object) -> str:
    return str(name).replace("_", " ")


def index_name(data: xr.DataArray | xr.Dataset) -> str:
    """Such as "SPI-3"."""
    name = data.attrs.get("index") or data.attrs.get("variable") or getattr(data, "name", None)
    scale = data.coords["scale"].values if "scale" in data.coords else data.attrs.get("scale")
    scale = data.attrs.get("index_scale") if scale is None else scale
    if not name or ("index" not in data.attrs and scale is None):
        return str(name or "Index")
    if name == "standardize":  # of any variable, which the long name gives
        return str(data.attrs.get("long_name", "Standardized index"))
    if "_" in str(name):  # words, and no abbreviation
        return words(name).capitalize()
    if scale is None or np.ndim(scale):
        return str(name).upper()
    freq = data.attrs.get("freq", "month")
    return f"{str(name).upper()}-{scale}" + ("" if freq == "month" else f" ({freq}s)")


def units_label(units: str) -> str:
    """CF's spelling as a reader's.

    >>> units_label("mm (10 year)-1"), units_label("degC"), units_label("1")
    ('mm per decade', '°C', '')
    """
    return "" if units == "1" else units.replace("(10 year)-1", "per decade").replace("degC", "°C")


def quantity(*arrays: Any) -> str:
    """An axis label for what all `arrays` are, such as "SPI-3" or "Precipitation (mm)"."""
    names, units = set(), set()
    for array in arrays:
        name = array.attrs.get("long_name", "")
        if isinstance(array, xr.DataArray) and {"index", "scheme"} <= array.attrs.keys():
            name = index_name(array)
        names.add(name)
        units.add(units_label(str(array.attrs.get("units", ""))))
    name, unit = (found.pop() if len(found) == 1 else "" for found in (names, units))
    return textwrap.fill(f"{name} ({unit})" if name and unit else name or unit, 40)


def looks(**variants: Sequence[Any]) -> Iterator[dict[str, Any]]:
    """A distinct colour for each series, and another of the `variants` once the colours repeat.

    >>> list(itertools.islice(looks(linestyle=["-", "--"]), 7, 9))
    [{'color': '#999933', 'linestyle': '-'}, {'color': '#0072B2', 'linestyle': '--'}]
    """
    ((name, values),) = variants.items()
    return itertools.cycle({"color": colour, name: one} for one in values for colour in DISTINCT)


def classes_of(scheme: Scheme) -> Iterator[tuple[int, str, str]]:
    """Each class's code, name, and colour as a bar on white."""
    colours = class_colours(scheme.codes)
    for code, name, colour in zip(scheme.codes, scheme.names, colours, strict=True):
        yield code, words(name), colour if code else NORMAL_BAR_COLOUR


def classed(values: xr.DataArray, scheme: SchemeLike | None) -> xr.DataArray:
    """The classes of an index. Values that are named codes already must be those of `scheme`."""
    if not flags_of(values):
        return classify(values, scheme=scheme)
    if scheme is not None and read_scheme(scheme).name != values.attrs.get("class_scheme"):
        raise OptionError(f"The values are classes already. Give the index, for scheme={scheme!r}.")
    return without_codes(values)


def colour_map(cmap: Any) -> Any:
    return mpl.colormaps[choose("cmap", cmap, mpl.colormaps)] if isinstance(cmap, str) else cmap


def date_label(data: xr.DataArray, name: str = "time") -> str:
    """The one date of a field, as precise as its step."""
    length = {"month": 7, "year": 4}.get(data.attrs.get("freq", "month"), 10)
    return str(data[name].squeeze().values)[:length]


def index_reach(scheme: Scheme) -> float:
    """How far from normal an index usually goes: 3 for SPI."""
    if scheme.top:
        return scheme.top / 2
    return 1.5 * max(abs(limit - scheme.neutral) for limit in scheme.limits)


def index_colours(scheme: Scheme) -> dict[str, Any]:
    """Keywords that give an index the same continuous colours in every figure."""
    reach = index_reach(scheme)
    ramp = mpl.colormaps[DRY_TO_WET + ("_r" if scheme.dry_is_high else "")]
    return {"cmap": ramp, "vmin": scheme.neutral - reach, "vmax": scheme.neutral + reach}


def _at_time(data: Any, label: Any) -> Any:
    if label is not None and not dated_dims(data):
        chosen = [name for name in ("valid_time", "time") if name in data.coords]
        if not chosen:
            raise OptionError(f"The data has no dates. Leave out time={label!r}.")
        data = data.expand_dims(chosen[0])
    if not (dated := dated_dims(data)):
        return data
    data = data if label is None else within(data, label, "time")
    if label is not None and (count := data.sizes[dated[0]]) > 1:
        raise OptionError(f"time={label!r} matches {count} steps. Name one.")
    return data.isel({dated[0]: int(data.indexes[dated[0]].argmax())})


def _at_label(data: Any, dim: str, label: Any) -> Any:
    if dim in data.dims:
        known = data[dim].values.tolist()
        if label is None:
            label = known[0] if len(known) == 1 else _USUAL_LABELS.get(dim)
        if label not in known:
            raise OptionError(f"Choose one {dim}= from {listed(known)}, not {label!r}.")
        return data.isel({dim: known.index(label)})
    if label is None:
        return data
    stated = plain(made_with(data, dim))
    if stated is None and dim != "scale":  # arithmetic drops the attribute that gives a scale
        raise OptionError(f"The data has no {words(dim)} to choose. Leave out {label!r}.")
    if stated is not None and stated != label:
        raise OptionError(f"The data has only the {words(dim)} {stated!r}, and not {label!r}.")
    return data


def select(data: Any, **labels: Any) -> Any:
    """`data` at each label. None takes the only one there is, the usual one, or the last time."""
    for dim, label in labels.items():
        data = _at_time(data, label) if dim == "time" else _at_label(data, dim, plain(label))
    return data


def numbers(array: xr.DataArray, name: str = "") -> xr.DataArray:
    """`array` as floats, with NaN for codes such as -9999. They are counted under `name`."""
    array = array if isinstance(array.dtype, np.dtype) else array.astype(float)  # pandas' own
    return without_codes(as_xarray(array).rename(name or array.name))


def by_name(
    values: Values | Named, scale: int | None, may_pool: bool = False
) -> dict[str, xr.DataArray]:
    """One or several variables as DataArrays, each at `scale` unless scales may be pooled."""
    values = as_xarray(values) if isinstance(values, xr.Dataset) else values
    several: Any = values if isinstance(values, Mapping | pd.DataFrame) else {"": values}
    named = {str(name): xr.DataArray(one) for name, one in several.items()}
    if not named:
        raise InputError("There is no variable to draw.")
    if may_pool and scale is None:
        return named
    # Beside an index of several scales, one of a single scale is drawn as it is.
    to_choose = [name for name, one in named.items() if "scale" in one.dims] or named
    return named | {name: select(named[name], scale=scale) for name in to_choose}


def one_place(data: Any, *kept: Hashable) -> Any:
    """`data` in memory, which may vary along `kept` only."""
    data = data.squeeze([d for d, n in data.sizes.items() if n == 1 and d not in kept])
    extra = [dim for dim in data.dims if dim not in kept]
    if extra:
        raise InputError(
            f"This figure shows one place, but the data varies along {listed(extra)}. Choose one, "
            "as in .sel(lat=20, lon=15, method='nearest'), or average with gd.zonal_mean."
        )
    return data.compute()


def expect(result: Any, part: str, maker: str) -> None:
    """Refuse anything but a result of `maker`, which has `part`."""
    if not hasattr(result, part):
        raise InputError(f"This figure needs the result of gd.{maker}, which has {part!r}.")
