"""What a file says about itself, in one form for every format. Holds no data values.

xarray is not imported, so that the processes of `ahead` start quickly.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import numpy.typing as npt

from gridrought.io.products.sources import Source

if TYPE_CHECKING:
    import xarray as xr

MONTH, YEAR = 30.0, 365.0  # the days between such rows, whatever their stamps
# Read along with the header, although files often fail to declare them as coordinates.
COORDINATE_NAMES = {"lat", "latitude", "lon", "longitude", "time", "valid_time", "date", "expver"}


class Array(Protocol):
    """Stored values, still packed. Small when pickled, and readable from any thread.

    What `read` returns is the caller's to overwrite.
    """

    def read(self, slices: tuple[slice, ...]) -> np.ndarray: ...


@dataclass(frozen=True)
class XarrayArray:
    variable: "xr.Variable"

    def read(self, slices: tuple[slice, ...]) -> np.ndarray:
        return self.variable[slices].values


@dataclass
class StoredVariable:
    """A variable in a file. Coordinates come with their `values`, data with an `array`.

    `was_packed` is the scale and offset of values that xarray has unpacked.
    """

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: npt.DTypeLike
    attrs: dict[str, Any]
    values: np.ndarray | None = None
    array: Array | None = None
    chunks: tuple[int, ...] | None = None
    was_packed: tuple[float, float] | None = None

    @property
    def former_name(self) -> str:
        """What it was, if renamed. ECMWF's metres are no monthly totals under any name."""
        if self.attrs.get("units") == "m" and "long_name" in self.attrs:
            return str(self.attrs["long_name"]).lower().replace(" ", "_")
        return str(self.attrs.get("origname", ""))

    @classmethod
    def coordinate(cls, dims: tuple[str, ...], values: Any, **attrs: Any) -> "StoredVariable":
        values = np.asarray(values)
        return cls(dims, values.shape, values.dtype, attrs, values)


@dataclass
class FileDates:
    """The dates of a file's rows, as day numbers in its own calendar.

    `dim` is None in a file of one undimensioned date. `step_days` is known only if it is stated.
    `is_moved` says that the bounds have taken the stamps to the start of their steps.
    """

    dim: str | None
    day: np.ndarray
    calendar: str = "standard"
    step_days: float = np.nan
    names_a_day: bool = False
    is_moved: bool = False


@dataclass
class Header:
    """A file, or a part of one whose variables share their dates. An open Dataset has no `source`.

    Where files share a date, the row of higher `rank` replaces the other, and a final one a
    preliminary one. Rows outside `span` are placeholders. Rows that are `single_hours` are no means
    of their days. `layers` are the positions of undated maps in their stack. A variable in
    `withheld` is not what its name suggests, for the reason given, and is read only when named.
    """

    label: str
    name: str
    kind: str
    source: Source | None
    attrs: dict[str, Any]
    coords: dict[str, StoredVariable]
    variables: dict[str, StoredVariable]
    dates: FileDates | None = None
    rank: int = 0
    is_preliminary: bool | np.ndarray = False
    span: tuple[float, float] | None = None
    single_hours: bool = False
    layers: np.ndarray | None = None
    group: str = ""
    withheld: dict[str, str] = field(default_factory=dict)

    @property
    def sizes(self) -> dict[str, int]:
        variables = self.variables.values()
        return {dim: size for v in variables for dim, size in zip(v.dims, v.shape, strict=True)}

    @cached_property
    def all_names(self) -> tuple[tuple[str, ...], set[str]]:
        """The present and former names of the variables, and their standard names."""
        variables = self.variables.values()
        standard = {str(v.attrs.get("standard_name")) for v in variables}
        return (*self.variables, *(v.former_name for v in variables)), standard

    @cached_property
    def text(self) -> str:
        """The file name, attributes and long names, one a line, for a product's patterns."""
        lines = [self.name, *(f"{key}={value}" for key, value in self.attrs.items())]
        lines += [f"{name}:{v.attrs.get('long_name', '')}" for name, v in self.variables.items()]
        lines += [
            str(v.attrs["origname"]) for v in self.variables.values() if "origname" in v.attrs
        ]
        return "\n".join(lines)

    def holdings(self) -> list[str]:
        """For messages."""
        listing = []
        for name, stored in self.variables.items():
            about = [
                *map(stored.attrs.get, ("origname", "long_name", "units")),
                self.withheld.get(name),
            ]
            text = ", ".join(str(part) for part in about if part)
            listing.append(f"{name} ({text})" if text else name)
        return listing


def files_named(headers: list[Header]) -> str:
    """The first file, and whether there are more, for a message."""
    first = headers[0].label
    return f"{first} and the other files" if any(h.label != first for h in headers) else first


def coordinate_names(variables: dict[str, tuple[tuple[str, ...], dict[str, Any]]]) -> set[str]:
    """Which of `{name: (dims, attrs)}` describe places, dates or the CRS instead of being data."""
    names = set()
    for name, (dims, attrs) in variables.items():
        if dims in ((), (name,)) or name.lower() in COORDINATE_NAMES:
            names.add(name)
        if attrs.get("standard_name") in ("latitude", "longitude"):
            names.add(name)
        for key in ("coordinates", "bounds", "grid_mapping"):
            names.update(str(attrs.get(key, "")).split())
    return {name for name in names & variables.keys() if not _is_of_quality(variables[name][1])}


def _is_of_quality(attrs: dict[str, Any]) -> bool:
    if "flag_meanings" not in attrs:
        return False
    from gridrought.records.quality import are_flags

    return are_flags(attrs)


def header_of_dataset(
    dataset: "xr.Dataset", label: str, name: str, kind: str, source: Source | None
) -> Header:
    """The header of a Dataset, which may be decoded or not."""
    links = ("bounds", "grid_mapping")
    described = {
        str(key): (
            tuple(map(str, variable.dims)),
            {
                **{k: variable.encoding[k] for k in links if k in variable.encoding},
                **variable.attrs,
            },
        )
        for key, variable in dataset.variables.items()
    }
    are_coords = coordinate_names(described) | {
        str(n) for n in dataset.coords if not _is_of_quality(dataset.variables[n].attrs)
    }
    header = Header(label, name, kind, source, dict(dataset.attrs), {}, {})
    for (key, (dims, attrs)), variable in zip(
        described.items(), dataset.variables.values(), strict=True
    ):
        stored = StoredVariable(dims, variable.shape, variable.dtype, attrs)
        if key in are_coords:
            stored.values, header.coords[key] = variable.values, stored
            if variable.dtype.kind == "M" and "units" in variable.encoding:
                attrs["units"] = variable.encoding["units"]
        elif variable.dtype.kind in "fiu":
            if preferred := variable.encoding.get("preferred_chunks"):
                stored.chunks = tuple(preferred.get(dim, 1) for dim in dims)
            if (encoding := variable.encoding).keys() & {"scale_factor", "add_offset"}:
                stored.was_packed = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
            stored.array, header.variables[key] = XarrayArray(variable), stored
    return header
