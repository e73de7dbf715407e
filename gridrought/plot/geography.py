"""Coastlines, the outlines of zones and room for their names. None of it needs matplotlib.

The coastlines and borders are Natural Earth's at 1:10 million (naturalearthdata.com, public
domain), simplified to 0.003 degrees and stored as steps of 0.005 degrees from point to point.
"""

import functools
import lzma
import math
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import TYPE_CHECKING

import numpy as np

from gridrought.errors import import_extra

if TYPE_CHECKING:
    from shapely import Geometry

_ON_THE_POINT, _BESIDE_THE_DOT = (0, -0.55, 0.55, -1.05, 1.05), (-0.9, 0.9)  # in lines of text
_STEPS_PER_DEGREE = 200

Points = tuple[np.ndarray, np.ndarray]


@functools.cache
def natural_earth(name: str) -> Points:
    """The longitudes and latitudes of the "coastlines" or "borders", with NaN between lines."""
    packed = resources.files(__package__).joinpath("natural_earth.npz.xz")
    with packed.open("rb") as file, lzma.open(file) as unpacked, np.load(unpacked) as stored:
        points, ends = stored[name].cumsum(axis=1), stored[f"{name}_lengths"].cumsum()
    lon, lat = np.insert(points / _STEPS_PER_DEGREE, ends, np.nan, axis=1)
    return lon, lat


def sides_within(along: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """Which sides of a line reach between two limits, along one axis."""
    low, high = sorted(limits)
    return (np.maximum(along[1:], along[:-1]) >= low) & (np.minimum(along[1:], along[:-1]) <= high)


def narrowing(south: float, north: float) -> float:
    """A degree of longitude over one of latitude, for shapes that are true midway between."""
    return max(math.cos(math.radians((south + north) / 2)), 0.3)


def rings(shapes: Iterable["Geometry"]) -> Points:
    """The outlines of polygons, as `natural_earth` gives lines."""
    shapely = import_extra("shapely", "zones")
    parts = shapely.get_parts(shapely.get_parts(shapely.segmentize(list(shapes), 1)))
    outlines = shapely.get_rings(shapely.orient_polygons(parts))
    ends = shapely.get_num_coordinates(outlines).cumsum()
    lon, lat = np.insert(shapely.get_coordinates(outlines), ends, np.nan, axis=0).T
    return lon, lat


def middles(shapes: Iterable["Geometry"]) -> Points:
    """A point well inside each polygon: the middle of the widest circle that it holds."""
    shapely = import_extra("shapely", "zones")
    radii = shapely.maximum_inscribed_circle(shapely.make_valid(list(shapes), method="structure"))
    centres = shapely.get_point(radii, 0)
    return shapely.get_x(centres), shapely.get_y(centres)


def arrange(
    points: np.ndarray,
    widths: Sequence[float],
    height: float,
    room: tuple[float, float],
    *,
    are_dots: bool = False,
) -> np.ndarray:
    """The middle of each name, at or near its point. NaN where there is no free place.

    All lengths are in one unit, from a corner of the `room`, and `height` is that of a line.
    Earlier names come first. With `are_dots` the points are drawn, and no name covers one.

    >>> arrange(np.array([[50, 50], [55, 52], [500, 50]]), [40, 40, 40], 10, (100, 100)).tolist()
    [[50.0, 50.0], [55.0, 62.5], [nan, nan]]
    """
    placed, halves = np.full((len(points), 2), np.nan), np.divide(widths, 2)
    margin = height / 6
    is_shown = ((points >= 0) & (points <= room)).all(axis=1) & (halves + margin <= room[0] / 2)
    for n in np.flatnonzero(is_shown):
        x = np.clip(points[n, 0], halves[n] + margin, room[0] - halves[n] - margin)
        for y in points[n, 1] + height * np.array(_BESIDE_THE_DOT if are_dots else _ON_THE_POINT):
            apart = np.abs(placed - [x, y])
            is_covering = (apart[:, 0] < halves + halves[n] + margin) & (apart[:, 1] < height)
            if are_dots:
                reach = [halves[n] + height / 3, 0.75 * height]
                is_covering |= (np.abs(points - [x, y]) < reach).all(axis=1)
            if not is_covering.any() and height / 2 < y < room[1] - height / 2:
                placed[n] = x, y
                break
    return placed
