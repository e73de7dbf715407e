"""A synthetic climate: a humid south, a desert in the north-east and an ocean to the west."""

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.records.variables import VARIABLES

LABEL = "Synthetic data from gridrought.sample(): no real place"
_SOIL_CAPACITY, _WILTING_POINT = 220.0, 0.07  # mm in the top metre, and m3 m-3
_BAND_CELLS = 800  # made at a time, which keeps the many intermediate cubes small


def _weather(rng: np.random.Generator, shape: tuple[int, int, int], memory: float) -> np.ndarray:
    """Standard normal fields, smooth over a sixth of the map, each `memory` like the last."""
    smoothers = []
    for size in shape[1:]:
        distance = np.linspace(0, 1, size)[:, None] - np.linspace(-0.3, 1.3, 24)
        weights = np.exp(-0.5 * (distance / 0.16) ** 2)
        smoothers.append(weights / np.linalg.norm(weights, axis=1, keepdims=True))
    fields = smoothers[0] @ rng.standard_normal((shape[0], 24, 24)) @ smoothers[1].T
    for month in range(1, len(fields)):
        fields[month] = memory * fields[month - 1] + (1 - memory**2) ** 0.5 * fields[month]
    return 0.96 * fields + 0.28 * rng.standard_normal(shape)


def _soil_water(pr: np.ndarray, pet: np.ndarray) -> np.ndarray:
    """The filled share of a bucket that evaporates faster when fuller, after a year's spin-up."""
    filled, level = np.empty_like(pr), np.zeros(pr.shape[1:])
    for month in [*range(12), *range(len(pr))]:
        level = level + (1 - level) * -np.expm1(-pr[month] / _SOIL_CAPACITY)
        filled[month] = level = level * np.exp(-0.6 * pet[month] / _SOIL_CAPACITY)
    return filled


def _climate(
    time: pd.DatetimeIndex, north: np.ndarray, east: np.ndarray, noise: list[np.ndarray]
) -> dict[str, np.ndarray]:
    """Every variable at some places, from their four standard normal fields of `noise`."""
    wetness, warmth, lst_noise, ndvi_noise = noise
    decades = (np.arange(len(time))[:, None, None] - len(time) / 2) / 120
    summer = np.cos(2 * np.pi * (time.month.values[:, None, None] - 7.5) / 12)
    orog = 50 + 350 * east + 1300 * np.exp(-((north - 0.5) ** 2 + (east - 0.5) ** 2) / 0.03)
    aridity = np.clip(1.25 * north**1.3 * (0.35 + 0.75 * east), 0, 1)

    trend = 0.22 * decades * np.exp(-(north**2 + (east - 1) ** 2) / 0.25)
    mean = 130 * np.exp(-4.2 * aridity + (0.45 + 0.6 * aridity) * summer + trend + orog / 5000)
    shape = 0.25 + 7 * (mean / (mean + 120))  # of the rain's gamma
    cube_root = 1 - 1 / (9 * shape) + wetness / (3 * np.sqrt(shape))  # Wilson-Hilferty
    pr = np.round(mean * np.maximum(cube_root, 0) ** 3, 1)

    tas = 27 - 4 * north + (1.5 + 7 * north) * summer - 0.006 * orog + 0.25 * decades
    tas = tas - 0.5 * wetness + 0.7 * warmth
    daily_range = np.maximum(8.5 + 6 * aridity - 0.7 * wetness, 2)
    sunlight = 14.5 - 2 * north + (0.7 + 3.5 * north) * summer  # mm a day that it could evaporate
    days = time.days_in_month.values[:, None, None]
    pet = 0.0023 * sunlight * (tas + 17.8) * np.sqrt(daily_range) * days
    filled = _soil_water(pr, pet)
    recent = 0.4 * filled + 0.6 * np.concatenate([filled[11:12], filled[:-1]])
    return {
        "pr": pr,
        "pet": pet,
        "tas": tas,
        "tasmin": tas - daily_range / 2,
        "tasmax": tas + daily_range / 2,
        "lst": tas + 10 - 12 * filled + 0.6 * lst_noise,
        "sm": _WILTING_POINT + filled * _SOIL_CAPACITY / 1000,
        "ndvi": 0.1 + 0.8 * np.tanh(1.5 * recent) + 0.012 * ndvi_noise,
        "orog": orog,
    }


def sample(*, seed: int = 0, shape: tuple[int, int] = (24, 32)) -> xr.Dataset:
    """A synthetic monthly cube for 1981-2020, the same for each `seed`.

    It has an ocean, a humid south, a desert with rainless months, a wetting trend in the
    south-east, slow warming, and droughts that span regions. Dry spells are hot, drain the soil
    and brown the vegetation a month later.

    Parameters
    ----------
    seed : int
        Chooses the weather. The geography is always the same.
    shape : (int, int)
        The numbers of latitudes and longitudes, which always span 10-34 N and 0-32 E.

    Returns
    -------
    Dataset
        On (time, lat, lon), missing at sea: `pr` and `pet` in mm; `tas`, `tasmin`, `tasmax` and
        `lst` in degC; `sm` in m3 m-3; and `ndvi`. The height `orog`, in m, has no time. Each has
        the attribute `synthetic`, which results keep and figures show.

    Examples
    --------
    >>> import gridrought as gd
    >>> list(gd.sample())
    ['pr', 'pet', 'tas', 'tasmin', 'tasmax', 'lst', 'sm', 'ndvi', 'orog']
    """
    rng = np.random.default_rng(seed)
    time = pd.date_range("1981-01-01", "2020-12-01", freq="MS")
    north, east = np.meshgrid(*((np.arange(n) + 0.5) / n for n in shape), indexing="ij")
    land, size = east > 0.16 + 0.09 * np.sin(7 * north) + 0.1 * north, (len(time), *shape)
    noise = [0.8 * _weather(rng, size, 0.05) + 0.6 * _weather(rng, size, 0.8)]
    noise += [_weather(rng, size, 0.4), rng.standard_normal(size), rng.standard_normal(size)]
    fields: dict[str, np.ndarray] = {}
    height = _BAND_CELLS // max(shape[1], 1) + 1
    for rows in (slice(first, first + height) for first in range(0, max(shape[0], 1), height)):
        band = _climate(time, north[rows], east[rows], [field[:, rows] for field in noise])
        for name, values in band.items():
            if name not in fields:
                fields[name] = np.empty(size[-values.ndim :], np.float32)
            fields[name][..., rows, :] = np.where(land[rows], values, np.nan)
    return _labelled(fields, time)


def _labelled(fields: dict[str, np.ndarray], time: pd.Index) -> xr.Dataset:
    north, east = ((np.arange(n) + 0.5) / n for n in fields["orog"].shape)
    coords = {
        "time": time,
        "lat": ("lat", 10 + 24 * north, {"standard_name": "latitude", "units": "degrees_north"}),
        "lon": ("lon", 32 * east, {"standard_name": "longitude", "units": "degrees_east"}),
    }
    variables = {
        name: (
            tuple(coords)[-values.ndim :],
            values,
            VARIABLES[name].attrs | {"synthetic": LABEL},
        )
        for name, values in fields.items()
    }
    return xr.Dataset(variables, coords, {"title": LABEL, "synthetic": LABEL})
