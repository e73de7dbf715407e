"""Each method of estimating PET: what it needs, and its arithmetic on tiles."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gridrought.cube.bridge import Tiles
from gridrought.cube.tally import count, gather
from gridrought.errors import InputError
from gridrought.kernels import evaporation, tiles
from gridrought.kernels.simd import LANES
from gridrought.records.cleaning import Cleaner
from gridrought.records.periods import Period
from gridrought.records.steps import Steps, day_number
from gridrought.records.variables import VARIABLES

EXTREMES = ("tasmin", "tasmax")
USUAL_WIND = 2.0  # m/s at 2 m: FAO-56's stand-in
# Where no month's mean is much above freezing, the index nears 0 and any thaw would divide by it.
SMALLEST_HEAT_INDEX = 1.0
_MOST_INVERTED = 0.25  # share of the values; anomalies have half
_SEA_LEVEL_PRESSURE, _LAPSE, _PRESSURE_POWER = 101_300, 0.0065 / 293, 5.26


def sun_of(steps: Steps) -> np.ndarray:
    """For each step: the declination's sine and cosine, the factor of FAO-56's Ra, and its days.

    The sun is that of the step's middle day, or of the 15th of a month.
    """
    day = steps.first_day - day_number(steps.year, 1, 1, steps.calendar)
    day = day + np.minimum((steps.days + 1) // 2, 15)
    angle = 2 * np.pi * day / (360 if steps.calendar == "360_day" else 365)
    declination = 0.409 * np.sin(angle - 1.39)
    radiation = 24 * 60 / np.pi * 0.082 * (1 + 0.033 * np.cos(angle))
    columns = [np.sin(declination), np.cos(declination), radiation, steps.days]
    return np.stack(columns, axis=1).astype(np.float32)


def _inverted(sums: np.ndarray, is_whole: bool) -> str | None:
    inverted, upright = sums
    if inverted >= (4 if is_whole else 1000) and inverted > _MOST_INVERTED * (inverted + upright):
        raise InputError(
            "tasmin is often above tasmax. Are their names swapped, or are they anomalies?"
        )
    return (
        f"PET is missing where tasmin is above tasmax: {inverted:,.0f} values."
        if inverted
        else None
    )


def _extremes(weather: Tiles) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest temperature, or else the mean twice."""
    return (weather["tas"],) * 2 if "tas" in weather else (weather["tasmin"], weather["tasmax"])


@dataclass(frozen=True)
class Method(ABC):
    """A method on one time axis, whose stamps sit at `position` among `steps`."""

    reference: ClassVar[str]
    # For each input, the sets of variables that can serve, best first. An empty one means optional.
    needs: ClassVar[tuple[tuple[tuple[str, ...], ...], ...]]
    needs_pressure: ClassVar[bool] = False

    cleaners: dict[str, Cleaner]
    steps: Steps
    position: np.ndarray
    sun: np.ndarray

    @classmethod
    def variables(cls, name: str, available: Collection[object]) -> list[str]:
        """Those of the `available` variables that the method, called `name`, will use."""
        chosen: list[str] = []
        for sets in cls.needs:
            found = next((own for own in sets if all(n in available for n in own)), None)
            if found is None:
                wanted = ", or ".join(" and ".join(own) for own in sets)
                raise InputError(
                    f"PET by {name} needs {wanted}; the data holds "
                    f"{', '.join(map(str, available)) or 'nothing'}. Rename the right variables, "
                    "or use a simpler method: hargreaves needs tasmin and tasmax, thornthwaite tas."
                )
            chosen += found
        return chosen

    @property
    def reach(self) -> int | None:
        """How many steps on either side a value depends on. None means all."""
        return 0

    @abstractmethod
    def evaporate(
        self, weather: Tiles, place: np.ndarray, sun: np.ndarray, out: np.ndarray
    ) -> None:
        """Fill `out` from clean `weather`. `place` is the sine and cosine of the latitude."""

    def __call__(self, raw: Tiles, rows: slice) -> np.ndarray:
        """PET for `rows` of the stamps, which are those that `raw` holds."""
        position = self.position[rows]
        span = slice(int(position[0]), int(position[-1]) + 1)
        weather = dict(raw)
        for name, cleaner in self.cleaners.items():
            source = np.maximum(cleaner.source[span] - rows.start, -1)
            weather[name] = cleaner.rows(span, source)(raw[name])
        if "tasmax" in weather:
            gather(_inverted, *evaporation.blank_inverted(weather["tasmin"], weather["tasmax"]))
        if len(beyond := raw["lat"][abs(raw["lat"]) > 90]):
            raise InputError(f"{beyond[0]:g} is not a latitude. Give degrees from -90 to 90.")
        radians = np.radians(raw["lat"])
        place = np.array([np.sin(radians), np.cos(radians)], np.float32)
        out = tiles.empty((len(radians), span.stop - span.start, LANES), np.float32)
        self.evaporate(weather, place, self.sun[span], out)
        return out if out.shape[1] == len(position) else out[:, position - span.start]


@dataclass(frozen=True)
class Thornthwaite(Method):
    reference = "Thornthwaite (1948)"
    needs = ((("tas",), EXTREMES),)
    calibration: Period

    @property
    def reach(self) -> None:
        return None

    def evaporate(
        self, weather: Tiles, place: np.ndarray, sun: np.ndarray, out: np.ndarray
    ) -> None:
        tas = weather["tas"] if "tas" in weather else (weather["tasmin"] + weather["tasmax"]) / 2
        months = calibration_months(self.steps, self.calibration)
        normals = evaporation.monthly_means(tas, months, self.steps.days / self.steps.lengths[1])
        heat = ((np.maximum(normals, 0, dtype=np.float32) / 5) ** 1.514).sum(axis=1)
        evaporation.thornthwaite(tas, np.maximum(heat, SMALLEST_HEAT_INDEX), place, sun, out)


def calibration_months(steps: Steps, calibration: Period) -> np.ndarray:
    """Each step's month from 0, or -1 outside the calibration period."""
    return np.where(calibration.holds(steps), steps.month - 1, -1)


class Hargreaves(Method):
    reference = "Hargreaves and Samani (1985), as equation 52 of Allen et al. (1998)"
    needs: ClassVar[tuple] = ((EXTREMES,),)

    def evaporate(
        self, weather: Tiles, place: np.ndarray, sun: np.ndarray, out: np.ndarray
    ) -> None:
        rain = weather.get("pr", np.empty((0, 0, LANES)))
        evaporation.hargreaves(weather["tasmin"], weather["tasmax"], rain, place, sun, out)


class DroogersAllen(Hargreaves):
    reference = "Droogers and Allen (2002)"
    needs = ((EXTREMES,), (("pr",),))


class Oudin(Method):
    reference = "Oudin et al. (2005)"
    needs = ((("tas",), EXTREMES),)

    def evaporate(
        self, weather: Tiles, place: np.ndarray, sun: np.ndarray, out: np.ndarray
    ) -> None:
        evaporation.oudin(*_extremes(weather), place, sun, out)


class Makkink(Method):
    reference = "Makkink (1957), with the coefficient of de Bruin (1987)"
    needs = ((("tas",), EXTREMES), (("rsds",),), (("ps",), ()))
    needs_pressure = True

    def evaporate(
        self, weather: Tiles, place: np.ndarray, sun: np.ndarray, out: np.ndarray
    ) -> None:
        np.multiply(weather["rsds"], evaporation.MJ_PER_WATT_DAY, out=out)
        evaporation.equilibrium(*_extremes(weather), _air_column(weather)[0], 0.65, sun, out)


@dataclass(frozen=True)
class PriestleyTaylor(Method):
    reference = "Priestley and Taylor (1972), with the net radiation of Allen et al. (1998)"
    needs: ClassVar[tuple] = (
        (EXTREMES, ("tas",)),
        (("rsds",), ("sund",)),
        (("tdps",), ("hurs",), ("tasmin",)),
        (("ps",), ()),
    )
    needs_pressure = True
    soil_heat: str

    @property
    def reach(self) -> int:
        return int(self.soil_heat != "none")

    def available_energy(
        self, weather: Tiles, place: np.ndarray, sun: np.ndarray, out: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fill `out` with net radiation less soil heat. Returns vapour and air pressures."""

        def first(*names: str) -> np.ndarray:
            return next(weather[name] for name in names if name in weather)

        low, high = _extremes(weather)
        vapour, humidity = tiles.empty((2, *out.shape), np.float32), first("tdps", "hurs", "tasmin")
        evaporation.vapour_pressures(low, high, humidity, "hurs" in weather, vapour)
        ps, clear_share = _air_column(weather)
        solar, is_sunshine = first("rsds", "sund"), "sund" in weather
        evaporation.net_radiation(
            low, high, vapour, solar, is_sunshine, clear_share, place, sun, out
        )
        if self.soil_heat != "none":
            evaporation.subtract_soil_heat(low, high, self.soil_heat == "centered", out)
        return vapour, ps

    def evaporate(
        self, weather: Tiles, place: np.ndarray, sun: np.ndarray, out: np.ndarray
    ) -> None:
        _, ps = self.available_energy(weather, place, sun, out)
        evaporation.equilibrium(*_extremes(weather), ps, 1.26, sun, out)


@dataclass(frozen=True)
class PenmanMonteith(PriestleyTaylor):
    reference = "Allen et al. (1998), FAO Irrigation and Drainage Paper 56"
    needs = (*PriestleyTaylor.needs[:3], (("sfcWind",), ()), (("ps",), ()))
    wind_height: float

    def evaporate(
        self, weather: Tiles, place: np.ndarray, sun: np.ndarray, out: np.ndarray
    ) -> None:
        vapour, ps = self.available_energy(weather, place, sun, out)
        wind = weather.get("sfcWind", np.full((len(out), 1, LANES), USUAL_WIND))
        to_2m = 1.0 if self.wind_height == 2 else 4.87 / math.log(67.8 * self.wind_height - 5.42)
        evaporation.penman_monteith(*_extremes(weather), vapour, wind, to_2m, ps, sun, out)


def _air_column(weather: Tiles) -> tuple[np.ndarray, np.ndarray]:
    """Pressure, and the share of sunlight that a clear sky lets through (equations 7 and 37)."""
    if "orog" in weather:
        elevation, (lowest, highest) = weather["orog"][:, None], VARIABLES["orog"].valid
        is_impossible = (elevation < lowest) | (elevation > highest)
        count(is_impossible.any(), "PET is missing where the elevation is a code or impossible.")
        elevation = np.where(is_impossible, np.nan, elevation)
        ps = _SEA_LEVEL_PRESSURE * (1 - _LAPSE * elevation) ** _PRESSURE_POWER
    else:
        ps = weather["ps"]
        relative = np.multiply(ps, 1 / _SEA_LEVEL_PRESSURE, dtype=np.float32)
        elevation = (1 - np.exp(np.log(relative) / _PRESSURE_POWER)) / _LAPSE
    return weather.get("ps", ps), (0.75 + 2e-5 * elevation).astype(np.float32)


METHODS: dict[str, type[Method]] = {
    "hargreaves": Hargreaves,
    "thornthwaite": Thornthwaite,
    "penman-monteith": PenmanMonteith,
    "droogers-allen": DroogersAllen,
    "priestley-taylor": PriestleyTaylor,
    "makkink": Makkink,
    "oudin": Oudin,
}
