"""What an index must define. Its options are the fields of a frozen dataclass."""

import dataclasses
import importlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.errors import InputError, choose
from gridrought.indices.seasons import Sample, Seasons
from gridrought.records.inputs import Data, pick
from gridrought.records.options import Scale
from gridrought.records.record import Record
from gridrought.records.units import find_conversion
from gridrought.records.variables import FOR_ANY_VARIABLE, FOR_PET, VARIABLES

_MODULES = {
    "standardized": ["spi", "spei", "ssi", "eddi", "msdi"],
    "nonstationary": ["nspi"],
    "any_variable": ["standardize"],
    "effective": ["edi"],
    "reconnaissance": ["rdi"],
    "palmer": ["palmer"],
    "combined": ["cdi"],
    "condition": ["pci", "tci", "petci", "smci", "vci", "pnp"],
    "composites": ["vhi", "sdci", "midi", "idmi"],
}
INDEX_NAMES = {name: module for module, names in _MODULES.items() for name in names}
_MODULE_OF = INDEX_NAMES | {"blend": "blend"}  # which is made of indices, and not of weather


def parameter(long_name: str, **attrs: str) -> Output:
    """The declaration of a fitted number, which is stored in full precision."""
    return Output(dtype="float64", attrs={"long_name": long_name, **attrs})


@dataclass(frozen=True)
class Index(ABC):
    name: ClassVar[str]
    long_name: ClassVar[str]
    reference: ClassVar[str]
    # For each input, the variables that can serve, best first.
    inputs: ClassVar[tuple[tuple[str, ...], ...]]
    scheme: ClassVar[str | None] = "mckee"
    units: ClassVar[str] = "1"
    # Whether a change of the inputs' units leaves the index as it is, so that they need none.
    scale_free: ClassVar[bool] = True
    # Whether the index is one of any variable, so that no value of an input is impossible.
    takes_any_values: ClassVar[bool] = False
    # Options that `gd.transform` may change without a new fit.
    transform_options: ClassVar[tuple[str, ...]] = ()
    # Whether the years of a sample may come from several members, in no order.
    can_pool: ClassVar[bool] = False
    # Whether a value depends on the whole record before it. Such an index is a `Recursive`.
    is_recursive: ClassVar[bool] = False

    def scale_and_freq(self, scale: Scale | None, freq: str | None) -> tuple[Scale, str]:
        """The scale and step to use. None asks for the index's usual one."""
        return 1 if scale is None else scale, freq or "month"

    def freq_of(self, arrays: Mapping[str, xr.DataArray]) -> str | None:
        """The step that the inputs set, unless the user names one. None leaves the usual one."""
        return None

    def any_values(self, variables: list[str]) -> list[str]:
        """Those of the inputs that may be anomalies, or in any units."""
        return variables if self.takes_any_values else []

    def static_inputs(self) -> dict[str, xr.DataArray]:
        """Inputs without time, such as a soil's capacity. They are kept among the parameters."""
        return {}

    def results(self, usual: Output) -> dict[str, Output]:
        """The series that the index gives, by name. `usual` describes that of a plain index."""
        return {self.name: usual}

    def cell_parameters(self) -> dict[str, Output]:
        """What is stored once for each cell, where `parameters` are for each season."""
        return {}

    def windows(
        self, seasons: Seasons, series: Tiles, scale: int, totals: Collection[str]
    ) -> Tiles:
        """The `Sample.windows` of `series`: sums of those that are `totals`, and else means."""
        return {n: seasons.windows(values, scale, n in totals) for n, values in series.items()}

    def prepared(self, series: Record, calibration: tuple[int, int]) -> "Index":
        """This index with whatever it must first work out from the time axis."""
        return self

    def changed(self, **options: Any) -> "Index":
        """This index with other `transform_options`."""
        return dataclasses.replace(self, **options)

    def needs_calibration(self, variables: list[str]) -> bool:
        """Whether anything is fitted. If not, a record of any length will do."""
        return True

    def combine(self, series: Tiles) -> Tiles:
        """The series that are summed over windows, from the cleaned inputs."""
        return series

    @abstractmethod
    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        """What is stored for each cell and season, given `years` of calibration."""

    @abstractmethod
    def fit(self, sample: Sample) -> Tiles:
        """Each parameter as (groups, *its dims, LANES), and `status`."""

    @abstractmethod
    def transform(self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        """The index, shaped like the sample. A failed fit arrives as NaN parameters."""

    @property
    def options(self) -> dict[str, Any]:
        """The choices that are saved with parameters, as JSON."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}

    @property
    def attrs(self) -> dict[str, Any]:
        choices = {name: "none" if v is None else v for name, v in self.options.items()}
        attrs = {"long_name": self.long_name, "units": self.units, "index": self.name}
        scheme = {"scheme": self.scheme} if self.scheme else {}
        plain = {name: str(v) if isinstance(v, bool | dict) else v for name, v in choices.items()}
        return {**attrs, **scheme, **plain, "references": self.reference}

    def select(self, *data: Data | None) -> dict[str, xr.DataArray]:
        """The inputs by variable, from one Dataset or from one array for each."""
        given = [item for item in data if item is not None]
        if len(given) == 1 and not isinstance(given[0], xr.DataArray):
            given = [given[0]] * len(self.inputs)
        if len(given) != len(self.inputs):
            needed = ", ".join(names[0] for names in self.inputs)
            raise InputError(
                f"{self.name} needs {needed} and got {len(given)} array(s). "
                "Pass a Dataset with those names, or one array for each in that order."
                + (f" {FOR_PET}" if "pet" in needed else "")
            )
        arrays = [pick(item, *names) for item, names in zip(given, self.inputs, strict=True)]
        return {
            self._identify(array, names): array
            for array, names in zip(arrays, self.inputs, strict=True)
        }

    def _identify(self, array: xr.DataArray, names: tuple[str, ...]) -> str:
        """Which of `names` the array is: by its own name, else by its units, else the first."""
        label, units = str(array.attrs.get("index", array.name)).lower(), array.attrs.get("units")
        known = [name for name in names if name in VARIABLES]
        by_units = [name for name in known if units and find_conversion(str(units), name)]
        if label in names:
            return "sm_storage" if label == "sm" and by_units == ["sm_storage"] else label
        is_other_input = any(label in others for others in self.inputs)
        is_mistaken_rain = label in VARIABLES and "pr" in (label, names[0])  # mm cannot tell
        if "index" in array.attrs or is_other_input or is_mistaken_rain:
            raise InputError(
                f"{self.name} got {label!r} where it expects {' or '.join(names)}. Its inputs are, "
                f"in order: {', '.join(names[0] for names in self.inputs)}. {FOR_ANY_VARIABLE}"
            )
        return (by_units or names)[0]


def make_index(name: str, **options: Any) -> Index:
    """The index called `name`, with its options checked."""
    name = choose("index", str(name).lower(), _MODULE_OF)
    module = importlib.import_module(f"gridrought.indices.{_MODULE_OF[name]}")
    kind = getattr(module, name.upper())
    for option in options:
        choose(f"{name} option", option, [f.name for f in dataclasses.fields(kind) if f.init])
    return kind(**options)
