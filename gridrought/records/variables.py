"""The physical variables that gridrought knows: their units and their believable values."""

from dataclasses import dataclass, replace

import numpy as np

Range = tuple[float, float]
UNLIMITED = (-np.inf, np.inf)
FOR_PET = "gd.pet computes PET from temperature."
FOR_ANY_VARIABLE = "For an index of anomalies or of any other variable, use standardize."
# The most that some days can hold, as a share of a month's limit. Of rain that is 1,900 mm in a
# day and 5,225 in four, where the records are 1,825 and 4,936.
_MOST_IN_DAYS = {1: 0.2, 4: 0.55, 28: 1, 31: 1, 366: 12}


@dataclass(frozen=True)
class Variable:
    """A quantity in its standard units.

    A value outside `valid` is a stray fill value or an error, and is treated as missing. A cell
    that is mostly outside `typical` has the wrong units. Both are monthly for totals. An
    amount cannot be negative, so that many negative values give it away as anomalies.
    """

    name: str
    long_name: str
    units: str
    valid: Range
    typical: Range
    standard_name: str | None = None
    is_total: bool = False
    is_amount: bool = False

    @property
    def unlimited(self) -> "Variable":
        """For a function of any variable, to which this may be anomalies or differences."""
        return replace(self, valid=UNLIMITED, typical=UNLIMITED)

    def most_in(self, days: float) -> float:
        """The largest total that is possible in so many days."""
        share = np.interp(days, list(_MOST_IN_DAYS), list(_MOST_IN_DAYS.values()))
        return self.valid[1] * float(share)

    @property
    def attrs(self) -> dict[str, str]:
        attrs = {"long_name": self.long_name, "units": self.units}
        if self.standard_name:
            attrs["standard_name"] = self.standard_name
        if self.is_total:
            attrs["cell_methods"] = "time: sum"
        return attrs


def _state(name: str, long_name: str, units: str, valid: Range, cf: str | None = None) -> Variable:
    return Variable(name, long_name, units, valid, valid, cf)


_AIR = (-95.0, 70.0)
_SHARE = (-0.001, 1.001)
_PET = Variable(
    "pet", "Potential evapotranspiration", "mm", (-60, 2500), (-12, 1500), is_total=True
)
VARIABLES = {
    variable.name: variable
    for variable in [
        # The wettest month on record had 9,300 mm; the wettest places average about 1,000.
        Variable(
            "pr",
            "Precipitation",
            "mm",
            (-1, 9500),
            (-1, 3000),
            "lwe_thickness_of_precipitation_amount",
            is_total=True,
            is_amount=True,
        ),
        _PET,
        replace(_PET, name="pet_open_water", long_name="Open-water evaporation"),
        _state("tas", "Air temperature", "degC", _AIR, "air_temperature"),
        _state("tasmin", "Daily minimum air temperature", "degC", _AIR, "air_temperature"),
        _state("tasmax", "Daily maximum air temperature", "degC", _AIR, "air_temperature"),
        _state("tdps", "Dew point temperature", "degC", _AIR, "dew_point_temperature"),
        _state("lst", "Land surface temperature", "degC", (-98, 90), "surface_temperature"),
        Variable(
            "sm",
            "Volumetric soil moisture",
            "m3 m-3",
            (-0.05, 1.05),
            (-0.005, 1.05),
            is_amount=True,
        ),
        Variable("sm_storage", "Soil water storage", "mm", (-1, 9000), (-1, 9000), is_amount=True),
        _state("ndvi", "Normalized difference vegetation index", "1", (-1.001, 1.001)),
        _state("vci", "Vegetation condition index", "1", _SHARE),
        _state("tci", "Temperature condition index", "1", _SHARE),
        _state("pci", "Precipitation condition index", "1", _SHARE),
        _state("smci", "Soil moisture condition index", "1", _SHARE),
        _state("hurs", "Relative humidity", "%", (0, 150), "relative_humidity"),
        _state("sfcWind", "Wind speed", "m s-1", (0, 90), "wind_speed"),
        _state(
            "rsds",
            "Downward shortwave radiation",
            "W m-2",
            (-5, 1450),
            "surface_downwelling_shortwave_flux_in_air",
        ),
        _state("sund", "Sunshine duration", "h/day", (0, 24.01)),
        _state("ps", "Surface pressure", "Pa", (25_000, 115_000), "surface_air_pressure"),
        _state("orog", "Elevation", "m", (-500, 8900), "surface_altitude"),
    ]
}
