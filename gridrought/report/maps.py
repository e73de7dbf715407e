"""A bulletin's maps, in the pieces of which the page makes SVG. Names stay text in them."""

import base64
import functools
import io
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridrought.cube.grid import Grid, find_lat_lon, grid_of
from gridrought.errors import import_extra
from gridrought.plot.geography import (
    arrange,
    middles,
    narrowing,
    natural_earth,
    rings,
    sides_within,
)
from gridrought.records.colours import MISSING_COLOUR
from gridrought.report.region import ReportedRegion
from gridrought.spatial.locate import containing_cell

_MAP_SIZE, _LABEL_SIZE = 420, 11  # in the page's pixels
_MOST_LABELS, _LONGEST_LABEL = 40, 22
_UNITS_PER_PIXEL = 4  # of a path, which then needs only whole numbers


def data_url(content: bytes, kind: str = "image/png") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


@dataclass(frozen=True)
class View:
    """A box of degrees. Its longitudes run on across any seam."""

    west: float
    east: float
    south: float
    north: float

    @classmethod
    def around(cls, lon: np.ndarray, lat: np.ndarray, margin: float) -> "View":
        west, east, south, north = (f(x) for x in (lon, lat) for f in (np.nanmin, np.nanmax))
        room = margin * (max(east - west, north - south) or 1)
        return cls(west - room, east + room, south - room, north + room)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, with shapes true at the middle latitude."""
        across = (self.east - self.west) * narrowing(self.south, self.north)
        shape = (self.north - self.south) / across
        width, height = (max(round(_MAP_SIZE * min(side, 1)), 20) for side in (1 / shape, shape))
        return width, height

    def unbroken(self, lon: np.ndarray) -> np.ndarray:
        return lon - 360 * np.round((lon - (self.west + self.east) / 2) / 360)

    def pixels(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """A row for each place: how far it is from the left, and from the top."""
        across = (self.unbroken(lon) - self.west) / (self.east - self.west)
        return np.column_stack([across, (self.north - lat) / (self.north - self.south)]) * self.size

    def cells(self, grid: Grid) -> np.ndarray:
        """The cell under each pixel of a picture. Finding them on a curved grid is slow."""
        width, height = np.multiply(self.size, 2 if grid.kind == "rectilinear" else 1)
        lon = self.west + (np.arange(width) + 0.5) / width * (self.east - self.west)
        lat = self.north - (np.arange(height) + 0.5) / height * (self.north - self.south)
        return containing_cell(grid, lat[:, None], lon[None])

    def path(self, lon: np.ndarray, lat: np.ndarray) -> str:
        """Lines with NaN between them, as far as they are in view and do not cross the seam."""
        shapely = import_extra("shapely", "plot")
        lon = self.unbroken(lon)
        is_drawn = abs(np.diff(lon)) < 180
        is_drawn &= sides_within(lon, (self.west, self.east))
        is_drawn &= sides_within(lat, (self.south, self.north))
        starts, ends = np.r_[is_drawn, False], np.r_[False, is_drawn]
        used = np.flatnonzero(starts | ends)
        if not len(used):
            return ""
        points = self.pixels(lon[used], lat[used]) * _UNITS_PER_PIXEL
        lines = shapely.linestrings(points, indices=np.cumsum(~ends[used]) - 1)
        lines = shapely.simplify(lines, 1, preserve_topology=False)
        parts = []
        for line in lines[shapely.length(lines) > 1]:
            steps = np.diff(shapely.get_coordinates(line).round(), axis=0, prepend=0).astype(int)
            x, y, *others = steps.ravel().tolist()
            parts.append(f"M{x} {y}l{' '.join(map(str, others))}")
        return "".join(parts)


def _width(text: str) -> float:
    """At least as wide as the common fonts set it."""

    def in_ems(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF" or letter in "mwMW":
            return 1
        return 0.76 if letter.isupper() else 0.6

    return _LABEL_SIZE * sum(map(in_ems, text))


def _view_of(grid: Grid) -> View:
    if grid.kind == "rectilinear":
        return View.around(grid.axes[1].edges, grid.axes[0].edges, 0)
    lat, lon = grid.flat()
    known = np.sort(lon[np.isfinite(lon)] % 360)
    west = known[(np.diff(known, append=known[0] + 360).argmax() + 1) % len(known)]
    return View.around(
        west + (lon % 360 - west) % 360, lat, 0.08 if grid.kind == "points" else 0.02
    )


@dataclass(frozen=True)
class Picture:
    """One field: a grid's as a PNG at `address`, or the stations' as paths of dots by colour."""

    address: str | None
    dots: list[tuple[str, str]]


class BaseMap:
    """What all the maps of a page share. `zones`, `coasts` and `borders` are SVG paths.

    If it `is_clipped`, it shows the zones and nothing of a grid beyond them.
    """

    scale = 1 / _UNITS_PER_PIXEL

    def __init__(self, region: ReportedRegion, *, coasts: bool, borders: bool) -> None:
        self.region, self.grid = region, grid_of(region.cells)
        self.view, self.is_clipped, self.zones = _view_of(self.grid), False, ""
        if region.shapes is not None:
            lon, lat = rings(region.shapes)
            lon = self.view.unbroken(lon)
            self.is_clipped = region.is_bounded and not (abs(np.diff(lon)) > 180).any()
            self.view = View.around(lon, lat, 0.03) if self.is_clipped else self.view
            self.zones = self.view.path(lon, lat)
        self.coasts = self.view.path(*natural_earth("coastlines")) if coasts else ""
        self.borders = self.view.path(*natural_earth("borders")) if borders else ""
        self.width, self.height = self.view.size
        self.dot_size = round(math.sqrt(np.clip(9000 / self.grid.size, 18, 160)) / self.scale)

    @classmethod
    def of(cls, region: ReportedRegion, *, coasts: bool, borders: bool) -> "BaseMap | None":
        """None for one place, or for places without positions."""
        places = None if region.kind == "single" else find_lat_lon(region.cells)
        if places is None or (places[0] + places[1]).isnull().all():
            return None
        return cls(region, coasts=coasts, borders=borders)

    @property
    def labels(self) -> list[tuple[int, int, str]]:
        """The x, y and text of names, whose middles lie there."""
        region = self.region
        if not 0 < len(region.names) <= _MOST_LABELS or (
            region.has_zones and region.shapes is None
        ):
            return []
        if region.shapes is None:
            names, points = [name.rsplit(" (", 1)[0] for name in region.names], self._stations
        else:
            names = list(map(str, region.shapes.index))
            points = self.view.pixels(*middles(region.shapes))
        widths = [_width(name) if len(name) <= _LONGEST_LABEL else _MAP_SIZE for name in names]
        placed = arrange(
            points, widths, 1.35 * _LABEL_SIZE, self.view.size, are_dots=region.shapes is None
        )
        pairs = zip(names, placed, strict=True)
        return [(int(x), int(y), name) for name, (x, y) in pairs if not np.isnan(x)]

    @functools.cached_property
    def _stations(self) -> np.ndarray:
        lat, lon = self.grid.flat()
        points = self.view.pixels(lon, lat)
        return np.where(np.isnan(lat + lon)[:, None], np.nan, points)

    @functools.cached_property
    def _cells(self) -> np.ndarray:
        return self.view.cells(self.grid)

    def picture(self, classes: np.ndarray, colours: Sequence[str]) -> Picture:
        """`classes` number `colours` from 0. A cell of the region that has none is grey."""
        colours = [*colours, MISSING_COLOUR]
        codes = np.where(np.isnan(classes), len(colours) - 1, classes).astype(np.uint8)
        codes[self.region.own_weights == 0] = outside = len(colours)
        if self.grid.kind == "points":
            dots = []
            for code in reversed(range(outside)):  # the driest on top
                points = self._stations[(codes == code) & np.isfinite(self._stations[:, 0])]
                path = "".join(f"M{x:.0f} {y:.0f}h0" for x, y in points / self.scale)
                dots += [(path, colours[code])] if path else []
            return Picture(None, dots)
        image = import_extra("PIL.Image", "plot").fromarray(
            np.append(codes, np.uint8(outside))[self._cells]
        )
        image.putpalette(bytes.fromhex("".join(colour[1:] for colour in colours) + "ffffff"))
        image.save(png := io.BytesIO(), "png", transparency=outside, compress_level=3)
        return Picture(data_url(png.getvalue()), [])
