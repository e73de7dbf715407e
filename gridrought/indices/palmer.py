"""Palmer's indices: PDSI, PHDI, PMDI and Z, as NOAA computes them or self-calibrating."""

import functools
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.cube.tally import count
from gridrought.errors import InputError, OptionError, UnitsError, choose, warn
from gridrought.indices.definition import parameter
from gridrought.indices.fitting import fit_transform
from gridrought.indices.pipeline import Pipeline, Recursive
from gridrought.indices.self_calibration import duration_factors, rescaling
from gridrought.indices.standardized import RAIN
from gridrought.kernels import palmer as kernels
from gridrought.kernels import tiles
from gridrought.kernels.simd import LANES
from gridrought.kernels.status import Status
from gridrought.records.flags import flag_attrs
from gridrought.records.inputs import Data, as_xarray, public
from gridrought.records.missing import without_codes
from gridrought.records.options import Scale, check_number
from gridrought.records.periods import MIN_YEARS, PeriodLike
from gridrought.records.provenance import LOOKS_AHEAD
from gridrought.records.timeaxis import dated_dims
from gridrought.records.units import find_conversion

_NOAA_FACTORS = (0.309, 2.691, 0.309, 2.691)
_MOST_AWC, _INCH = 5000, 25.4  # mm
_LEAST_DEPARTURE = 1e-6  # inches; below it a calendar month never differs from normal
_RATIOS = {
    "alpha": "evapotranspiration",
    "beta": "recharge",
    "gamma": "runoff",
    "delta": "loss from the soil",
}
_FACTORS = ("wet_m", "wet_b", "dry_m", "dry_b")
_SIDES = ("wet_scaling", "dry_scaling")
_SERIES = {
    "pdsi": "Palmer Drought Severity Index",
    "phdi": "Palmer Hydrological Drought Index",
    "pmdi": "Palmer Modified Drought Index",
    "z": "Palmer's Z index of the month's moisture",
}


_NOT_A_CAPACITY = "awc is neither a number of mm nor a map. Pass a DataArray without time."


def _capacity(awc: float | xr.DataArray) -> xr.DataArray:
    """The soil's capacity in mm, for all cells or for each."""
    if isinstance(awc, numbers.Real):
        if check_number("awc", awc, 1, _MOST_AWC) < _INCH:
            warn(f"awc={awc} is taken as mm, which is hardly any soil. An inch is {_INCH} mm.")
        return xr.DataArray(float(awc))
    awc = as_xarray(awc)
    if not isinstance(awc, xr.DataArray) or dated_dims(awc):
        raise InputError(_NOT_A_CAPACITY)
    units = find_conversion(str(awc.attrs.get("units")), "sm_storage")
    if units is None:
        raise UnitsError(
            f"The map of awc has the units {awc.attrs.get('units')!r}. Give a depth of water over "
            "the whole root zone, and set attrs['units'] to 'mm' or 'inches'."
        )
    return without_codes(awc).astype(np.float64) * units.factor


def _ratios(sums: dict[str, np.ndarray]) -> np.ndarray:
    """Each amount over its potential, as (tiles, 12, 4, LANES). 0 of 0 is all, but for the loss."""
    # Palmer's own letters, in which "pr" is the potential recharge and "p" the rain.
    pairs = [("et", "pe", 1), ("r", "pr", 1), ("ro", "pro", 1), ("l", "pl", 0)]
    return np.stack(
        [
            np.where(sums[whole] > 0, sums[part] / sums[whole], np.where(sums[part] > 0, 0, empty))
            for part, whole, empty in pairs
        ],
        axis=2,
    )


def _weights(sums: dict[str, np.ndarray], mean_size: np.ndarray) -> np.ndarray:
    """Palmer's K' for each calendar month, from the `mean_size` of its departures."""
    demand = (sums["pe"] + sums["r"] + sums["ro"]) / (sums["p"] + sums["l"])
    k = 1.5 * np.log10((demand + 2.8) / mean_size) + 0.5
    # A desert's rainless months have no K' of their own, and rain in them is as telling as any.
    k = np.where(mean_size > _LEAST_DEPARTURE, k, np.nan)
    return np.where(np.isfinite(k), k, np.fmax.reduce(k, axis=1, keepdims=True))


@dataclass(frozen=True)
class PALMER(Recursive):
    name, long_name, scheme = "palmer", "Palmer's drought indices", "palmer"
    reference = "Palmer (1965); Heddinghaus and Sabol (1991); Wells, Goddard and Hayes (2004)"
    inputs = (RAIN, ("pet",))
    scale_free = False
    awc: Any = 150
    self_calibrate: bool = False

    def __post_init__(self) -> None:
        choose("self_calibrate", self.self_calibrate, [False, True])

    @property
    def options(self) -> dict[str, Any]:
        return super().options | ({} if isinstance(self.awc, numbers.Real) else {"awc": "map"})

    def scale_and_freq(self, scale: Scale | None, freq: str | None) -> tuple[Scale, str]:
        scale, freq = super().scale_and_freq(scale, freq)
        if np.ndim(scale) or scale != 1 or freq != "month":
            raise OptionError("Palmer's indices are monthly and have no scale. Leave out both.")
        return scale, freq

    def static_inputs(self) -> dict[str, xr.DataArray]:
        return self._static

    @functools.cached_property
    def _static(self) -> dict[str, xr.DataArray]:
        is_among_parameters = isinstance(self.awc, str) and self.awc == "map"
        return {} if is_among_parameters else {"awc": _capacity(self.awc)}

    def results(self, usual: Output) -> dict[str, Output]:
        results = {}
        for name, long_name in _SERIES.items():
            attrs = {**usual.attrs, "index": name, "long_name": long_name}
            if self.self_calibrate:
                attrs["long_name"] += ", self-calibrating"
            if name == "z":
                attrs["scheme"] = "palmer_z"
            elif name != "pmdi":
                attrs[LOOKS_AHEAD] = "Later months revise it. Use pmdi, which is never revised."
            results[name] = replace(usual, attrs=attrs)
        flags = flag_attrs(
            "Whether later months may revise PDSI and PHDI", ["final", "provisional"]
        )
        return results | {"provisional": Output(usual.dims, np.int8, 0, flags)}

    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        ratios = {
            name: parameter(f"Mean {what} over its potential") for name, what in _RATIOS.items()
        }
        return ratios | {"k": parameter("Weight of a departure, per inch")}

    def cell_parameters(self) -> dict[str, Output]:
        outputs = {"awc": parameter("Available water capacity of the soil", units="mm")}
        if self.self_calibrate:
            outputs |= dict.fromkeys(_FACTORS, parameter("Duration factor"))
            outputs |= dict.fromkeys(_SIDES, parameter("Scaling of Z"))
        return outputs

    def run(self, pipeline: Pipeline, series: Tiles, given: Tiles) -> Tiles:
        if "awc" not in given:  # "map" stands for one only among saved parameters
            raise InputError(_NOT_A_CAPACITY)
        rain, demand, steps = series["pr"], series["pet"], pipeline.seasons.steps
        awc = np.where((given["awc"] > 0) & (given["awc"] <= _MOST_AWC), given["awc"], np.nan)
        count(
            np.count_nonzero(demand < 0),
            "Palmer's indices take PET below zero as zero: {n} months over all cells.",
        )
        is_fitted = "k" in given
        month, counted = steps.month - 1, pipeline.is_calibrating & (not is_fitted)
        soil, loss = tiles.empty(rain.shape), tiles.empty(rain.shape)
        totals = np.zeros((len(rain), 12, len(kernels.TERMS), LANES))
        kernels.water_balance(rain, demand, awc, np.where(counted, month, -1), soil, loss, totals)
        sums = dict(zip(kernels.TERMS, np.moveaxis(totals, 2, 0), strict=True))
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.stack([given[n] for n in _RATIOS], 2) if is_fitted else _ratios(sums)
            sizes = np.zeros(sums["n"].shape)
            kernels.departures(rain, demand, awc, soil, loss, month, counted, ratios, sizes)
            departure = rain  # which the kernel has overwritten
            if not is_fitted:
                given = self._fit(departure, month, counted, sums, sizes / sums["n"], awc)
                given |= {name: ratios[:, :, number] for number, name in enumerate(_RATIOS)}
        found = self._indices(departure, month, given)
        _count_skipped(found["z"])
        if len(pipeline.position) < len(steps):
            found = {name: values[:, pipeline.position] for name, values in found.items()}
        return given | found

    def _indices(self, departure: np.ndarray, month: np.ndarray, fitted: Tiles) -> Tiles:
        ones = np.ones((len(departure), LANES))
        noaa = zip(_FACTORS, _NOAA_FACTORS, strict=True)
        factors = np.stack(
            [fitted.get(name, value * ones) for name, value in noaa], dtype=np.float32
        )
        z = tiles.empty(departure.shape, np.float32)
        kernels.weigh(
            departure, month, fitted["k"], np.stack([fitted.get(s, ones) for s in _SIDES]), z
        )
        found = {name: tiles.empty(z.shape, np.float32) for name in ("pdsi", "phdi", "pmdi")}
        found["provisional"] = tiles.empty(z.shape, np.int8)
        kernels.spells(z, factors, self.self_calibrate, *found.values())
        return found | {"z": z}

    def _fit(
        self,
        departure: np.ndarray,
        month: np.ndarray,
        counted: np.ndarray,
        sums: Tiles,
        mean_size: np.ndarray,
        awc: np.ndarray,
    ) -> Tiles:
        k = _weights(sums, mean_size)
        fitted, fits = {"k": k}, (k > 0).all(axis=1)
        if self.self_calibrate:
            fitted |= self._self_calibrated(departure, month, counted, k)
            memory = [
                fitted[f"{s}_b"] / (fitted[f"{s}_m"] + fitted[f"{s}_b"]) for s in ("wet", "dry")
            ]
            positive = [fitted[name] for name in ("wet_m", "dry_m", *_SIDES)]
            fits &= (np.abs(memory) < 1).all(axis=0) & np.isfinite(positive).all(axis=0)
            fits &= (np.array(positive) > 0).all(axis=0)
        else:
            k *= 17.67 / (mean_size * k).sum(axis=1, keepdims=True)
        reasons = {
            Status.NO_DATA: (sums["n"] == 0).all(axis=1) | np.isnan(awc),
            Status.TOO_FEW_VALUES: (sums["n"] < MIN_YEARS - 1).any(axis=1),
            Status.NEVER_WET: (sums["p"] == 0).all(axis=1),
            Status.CONSTANT: ~(mean_size > _LEAST_DEPARTURE).any(axis=1),
            Status.FIT_FAILED: ~fits,
        }
        status = np.select(list(reasons.values()), list(reasons), Status.OK)
        count(
            ((status > Status.OK) & (sums["n"] > 0).any(axis=1)).sum(),
            "Cells with data in which Palmer's indices cannot be fitted, or that have no awc above "
            f"0 and up to {_MOST_AWC:,} mm, are missing: {{n}}. gd.fit(..., index='palmer') gives "
            "each one's `status`.",
        )
        k[:] = np.where(status[:, None] == Status.OK, k, np.nan)
        return fitted | {"awc": awc, "status": np.repeat(status[:, None], 12, axis=1)}

    def _self_calibrated(
        self, departure: np.ndarray, month: np.ndarray, counted: np.ndarray, k: np.ndarray
    ) -> Tiles:
        first, last = np.flatnonzero(counted)[[0, -1]]
        # Later months would revise the calibration's last ones, and the fit would have seen them.
        departure, rows = np.ascontiguousarray(departure[:, : last + 1]), slice(first, last + 1)
        sides, z = np.ones((2, len(k), LANES)), tiles.empty(departure.shape)
        kernels.weigh(departure, month, k, sides, z)
        fitted = dict(
            zip(_FACTORS, duration_factors(np.ascontiguousarray(z[:, rows])), strict=True)
        )
        for _ in range(3):
            trial = fitted | {"k": k} | dict(zip(_SIDES, sides, strict=True))
            sides = sides * rescaling(self._indices(departure, month, trial)["pdsi"], rows)
        return fitted | dict(zip(_SIDES, sides, strict=True))


def _count_skipped(z: np.ndarray) -> None:
    known = ~np.isnan(z)
    if not known.all():
        span = z.shape[1] - known.argmax(axis=1) - known[:, ::-1].argmax(axis=1)
        count(
            np.where(known.any(axis=1), span - known.sum(axis=1), 0).sum(),
            "Months without data are missing, and Palmer's indices go on after them from the month "
            "before: {n} over all cells.",
        )


@public("pr", "pet")
def palmer(
    pr: Data,
    pet: Data | None = None,
    *,
    awc: float | xr.DataArray = 150,
    calibration: PeriodLike | None = None,
    self_calibrate: bool = False,
    max_missing: int = 0,
) -> xr.Dataset:
    """Palmer's drought indices PDSI, PHDI, PMDI and Z, month by month.

    Each month depends on all before it. The soil starts full and the indices at zero.

    Parameters
    ----------
    pr : DataArray or Dataset
        Precipitation, with units; or a Dataset that holds `pr` and `pet`.
    pet : DataArray, optional
        Potential evapotranspiration, with units. Below zero it is taken as zero, with a warning.
    awc : float or DataArray
        The water that the soil can hold, both layers together: mm, or a map with units.
    self_calibrate : bool
        Fit the constants to each cell as Wells does, so that -4 is equally rare everywhere. By
        default they are Palmer's own, as at NOAA.

    Returns
    -------
    Dataset
        `pdsi`, `phdi`, `pmdi` and `z`, with the dimensions of the input, and lazy if that is.
        `provisional` is 1 in the latest months, whose `pdsi` and `phdi` later months may revise.

    References
    ----------
    Palmer (1965); Heddinghaus and Sabol (1991), A review of the Palmer Drought Severity Index;
    Wells, Goddard and Hayes (2004), Journal of Climate 17, 2335-2351.

    Examples
    --------
    >>> import gridrought as gd
    >>> list(gd.palmer(gd.sample(), awc=120, calibration=(1991, 2020)))
    ['pdsi', 'phdi', 'pmdi', 'z', 'provisional']
    """
    index = PALMER(awc, self_calibrate)
    timing: dict[str, Any] = {"calibration": calibration, "max_missing": max_missing}
    return fit_transform(index, pr, pet, **timing, with_parameters=False)
