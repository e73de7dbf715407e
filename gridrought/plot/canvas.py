"""A field and lines on one map: in degrees, in the grid's own projection, or in a cartopy one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.grid import lat_lon, projected_axes
from gridrought.errors import InputError, import_extra, listed
from gridrought.plot import style
from gridrought.plot.geography import Points, middles, narrowing, sides_within
from gridrought.plot.names import Names
from gridrought.plot.style import mpl

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import Collection

MOST_CELLS_ACROSS = 1500  # more than a figure has pixels


def thinned(field: xr.DataArray, most: int = MOST_CELLS_ACROSS) -> xr.DataArray:
    """Every n-th cell of a grid, up to `most` each way. Stations are all kept."""
    dims = {dim for place in lat_lon(field) for dim in place.dims}
    if len(dims) < 2:
        return field
    return field.isel({dim: slice(None, None, math.ceil(field.sizes[dim] / most)) for dim in dims})


def places(field: xr.DataArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Longitude, latitude and value, alike in shape, with longitudes unbroken at any seam."""
    lat, lon = lat_lon(field)
    if lat.ndim == lon.ndim == 1 and lat.dims != lon.dims:  # a cut at a seam, as 0-10 with 350-359
        field = field.isel({lon.dims[0]: np.unwrap(lon.values, period=360).argsort()})
        lat, lon = lat_lon(field)
    lat, lon = xr.broadcast(lat, lon)
    if own := [dim for dim in ("y", "rlat") if dim in lat.dims]:  # rows first, however it is stored
        lat, lon = lat.transpose(*own, ...), lon.transpose(*own, ...)
    field = field.squeeze([d for d, n in field.sizes.items() if n == 1 and d not in lat.dims])
    if extra := [dim for dim in field.dims if dim not in lat.dims]:
        raise InputError(f"A map shows one field, but this varies along {listed(extra)}. Use .sel.")
    x = lon.values
    if x.ndim == 2:
        x = np.unwrap(np.unwrap(x, period=360, axis=1), period=360, axis=0)
    elif np.ptp(x[np.isfinite(x)] % 360) < np.ptp(x[np.isfinite(x)]) - 1:  # stations around 180
        x = x % 360
    return x, lat.values, field.transpose(*lat.dims).values


def _degrees(positive: str, negative: str) -> Callable[[float, float], str]:
    def text(value: float, _: float) -> str:
        value = round((value + 180) % 360 - 180, 6)
        side = positive if value > 0 else negative
        return f"{abs(value):g}°{side if value % 180 else ''}"

    return text


class _RoomyTicks(mpl.ticker.MaxNLocator):  # type: ignore[name-defined]
    """As many as fit the panel, given labels as wide as 12.5°W."""

    def __call__(self) -> Any:
        self.set_params(nbins=int(np.clip(0.6 * self.axis.get_tick_space(), 2, 5)))
        return super().__call__()


@dataclass(frozen=True)
class Canvas:
    """`project` turns longitudes and latitudes into the x and y of `ax`, which shows `drawn`."""

    ax: "Axes"
    project: Callable[[np.ndarray, np.ndarray], Points]
    drawn: "Collection"

    def include(self, points: Points) -> None:
        """Widen the view to hold `points`."""
        self.ax.update_datalim(np.column_stack(self.project(*points)))
        self.ax.autoscale_view()

    def outline(self, points: Points) -> None:
        self.lines(points, color="black", linewidth=0.5, path_effects=style.casing(1.3, 0.6))

    def name(self, shapes: pd.Series) -> None:
        """Write each zone's name in it. Small zones come first, having the least room to spare."""
        shapes = shapes.iloc[np.argsort([shape.area for shape in shapes], kind="stable")]
        points = np.column_stack(self.project(*middles(shapes)))
        self.ax.add_artist(Names(list(map(str, shapes.index)), points))

    def lines(self, points: Points, **look: Any) -> None:
        """Draw what is in view, without changing the view."""
        (lon, lat), (x, y) = points, self.project(*points)
        near = sides_within(x, self.ax.get_xlim()) & sides_within(y, self.ax.get_ylim())
        with np.errstate(invalid="ignore"):
            length, degrees = np.hypot(np.diff(x), np.diff(y)), np.hypot(np.diff(lon), np.diff(lat))
        near &= np.isfinite(length) & (degrees > 0)
        if not near.any():
            return
        # No side is much over a degree long, so a far longer one crosses the projection's seam.
        near &= length < 20 * np.median(length[near] / degrees[near])
        starts = np.flatnonzero(near)
        gaps = np.flatnonzero(degrees == 0)  # a repeated point must not break its line
        starts = np.union1d(starts, gaps[np.isin(gaps - 1, starts)])
        # After each run of sides comes its end point, and then -1 for a break in the line.
        last = np.flatnonzero(np.diff(starts, append=-1) != 1)
        at = np.insert(
            starts, np.repeat(last + 1, 2), np.c_[starts[last] + 1, -np.ones_like(last)].ravel()
        )
        x, y = (np.where(at < 0, np.nan, along[at]) for along in (x, y))
        self.ax.add_artist(mpl.lines.Line2D(x, y, transform=self.ax.transData, **look))


def _paint(ax: "Axes", x: np.ndarray, y: np.ndarray, values: np.ndarray, look: dict) -> Any:
    if values.ndim == 2 and min(values.shape) > 1:
        return ax.pcolormesh(x, y, values, shading="nearest", rasterized=True, **look)
    edge: dict = {"edgecolors": style.INK, "linewidths": 0.4, "plotnonfinite": True, "zorder": 3}
    return ax.scatter(x, y, np.clip(6000 / values.size, 12, 110), np.ravel(values), **edge, **look)


def _on_cartopy(ax: Any, field: xr.DataArray, colours: dict) -> Canvas:
    degrees = import_extra("cartopy.crs", "plot").PlateCarree()

    def project(lon: np.ndarray, lat: np.ndarray) -> Points:
        points = ax.projection.transform_points(degrees, np.asarray(lon), np.asarray(lat))
        return points[..., 0], points[..., 1]

    lon, lat, values = places(field)
    if lon.ndim == 2 and np.ptp(lon) > 350 and not (lon == lon[:1]).all():  # around a pole
        return Canvas(ax, project, _paint(ax, *project(lon, lat), values, colours))
    return Canvas(ax, project, _paint(ax, lon, lat, values, colours | {"transform": degrees}))


def _on_own_grid(ax: "Axes", field: xr.DataArray, colours: dict, own: tuple) -> Canvas:
    import pyproj

    y, x, crs, factor = own
    transformer = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)
    values = places(field)[2]
    across, down = np.meshgrid(x.values * factor, y.values * factor)
    drawn = _paint(ax, across, down, values, colours)
    per_km = 1000 / crs.axis_info[0].unit_conversion_factor
    label = "{x:g}°" if crs.is_geographic else lambda value, _: f"{value / per_km:g} km"
    ax.xaxis.set_major_formatter(label)
    ax.yaxis.set_major_formatter(label)
    ax.set_aspect(1)
    return Canvas(ax, transformer.transform, drawn)


def _on_degrees(ax: "Axes", field: xr.DataArray, colours: dict) -> Canvas:
    lon, lat, values = places(field)
    drawn = _paint(ax, lon, lat, values, colours)
    west = (np.nanmin(lon) + np.nanmax(lon)) / 2 - 180
    drawn.sticky_edges.y.extend([-90, 90])  # no margin beyond a pole
    ax.set_aspect(1 / narrowing(np.nanmin(lat), np.nanmax(lat)))
    ax.xaxis.set_major_formatter(_degrees("E", "W"))
    ax.yaxis.set_major_formatter(_degrees("N", "S"))
    return Canvas(ax, lambda x, y: ((x - west) % 360 + west, y), drawn)


def draw(ax: "Axes", field: xr.DataArray, missing: str = style.MISSING, **colours: Any) -> Canvas:
    """Paint `field`, with `cmap` and its limits, and its gaps in the colour `missing`."""
    field = thinned(field).compute()
    colours["cmap"] = colours["cmap"].with_extremes(bad=missing)
    if hasattr(ax, "projection"):
        return _on_cartopy(ax, field, colours)
    own = projected_axes(field)
    if own and own[0].dims != own[1].dims and own[0].ndim == own[1].ndim == 1:
        canvas = _on_own_grid(ax, field, colours, own)
    else:
        canvas = _on_degrees(ax, field, colours)
    ax.xaxis.set_major_locator(_RoomyTicks(steps=[1, 2, 2.5, 5, 10]))
    ax.yaxis.set_major_locator(_RoomyTicks(steps=[1, 2, 2.5, 5, 10]))
    ax.spines[:].set_visible(True)
    return canvas
