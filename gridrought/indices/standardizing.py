"""What all standardized indices share: a distribution per cell and season, then a normal score.

Probabilities travel as signed tails, which keep their precision at both ends: the probability
below a value if positive, and minus the probability above it if negative.
"""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt

from gridrought.cube.bridge import Output, Tiles
from gridrought.cube.tally import gather
from gridrought.errors import InputError, OptionError, choose
from gridrought.indices.choice import BEST_OF_ANY_SIGN, BEST_OF_RAIN, NO_CHOICE, Choice
from gridrought.indices.definition import Index, parameter
from gridrought.indices.distributions import DISTRIBUTIONS
from gridrought.indices.seasons import Sample
from gridrought.kernels import ranks, scores, tiles
from gridrought.kernels.status import Status

CLIP, WIDEST_CLIP = 3.09, 8.2
ZERO_PLACES = {"center": 0.5, "upper": 1.0}  # the part of the share of zeros that a zero gets
GRINGORTEN = 0.44
_BELOW_MINUS_ONE = 0.15865525393145707  # the probability of a normal score under -1
_MOST_NEGATIVE = 0.02  # share of values: more are no rounding errors of a model
ZERO_SHARE = parameter("Share of zero totals", units="1")


def calibration_sample(years: int, what: str = "values") -> Output:
    return Output({"calibration_year": years}, attrs={"long_name": f"Calibration {what}"})


def empirical_tails(
    values: np.ndarray, known: np.ndarray, dtype: npt.DTypeLike, offset: float = GRINGORTEN
) -> np.ndarray:
    """Signed tails of `values` by their ranks among the `known`, with a plotting `offset`."""
    tails = tiles.empty(values.shape, dtype)
    ranks.empirical_tails(values, known.astype(np.float32, copy=False), offset, tails)
    return tails


@dataclass(frozen=True)
class _Negatives:
    """Values below zero, where the distribution has none."""

    distribution: str | tuple[str, ...]

    def __call__(self, sums: np.ndarray, is_whole: bool) -> str | None:
        negative, known = sums
        if negative > _MOST_NEGATIVE * known:
            raise InputError(
                f"{negative / known:.0%} of the values are negative, which distribution="
                f"{self.distribution!r} does not allow. Use 'pe3', 'gno' or 'empirical'."
            )
        return f"Negative values were taken as zero: {negative:,.0f}." if negative else None


@dataclass(frozen=True)
class NormalScore(Index):
    """An index on the standard normal scale, with a point mass at zero if it is one of rain."""

    clip: float | None = CLIP
    transform_options: ClassVar[tuple[str, ...]] = ("clip",)

    def __post_init__(self) -> None:
        if self.clip is not None and not (isinstance(self.clip, numbers.Real) and self.clip > 0):
            raise OptionError(f"clip={self.clip!r} is not allowed. Use a positive number or None.")
        trace = getattr(self, "trace", 0)
        if not (isinstance(trace, numbers.Real) and 0 <= float(trace) < np.inf):
            raise OptionError(f"trace={trace!r} is not allowed. Use 0 or more millimetres.")
        choose("zeros", getattr(self, "zeros", "center"), ZERO_PLACES)

    @property
    def zero_place(self) -> float:
        return ZERO_PLACES[getattr(self, "zeros", "center")]

    @property
    def limit(self) -> float:
        """The largest size that the index can have."""
        return float(min(self.clip or WIDEST_CLIP, WIDEST_CLIP))

    def judge(self, status: np.ndarray, zero_share: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """`status` after the fit, which succeeded where all of `fitted` is finite."""
        usable = status == Status.OK
        status[usable & (zero_share * self.zero_place > _BELOW_MINUS_ONE)] = Status.OFTEN_ZERO
        status[usable & ~np.isfinite(fitted.sum(axis=0))] = Status.FIT_FAILED
        return status

    def score(
        self, values: np.ndarray, tails: np.ndarray, zero_share: np.ndarray | None
    ) -> np.ndarray:
        """Turn signed `tails` into the index, in place."""
        if zero_share is None:
            scores.standardize(values, np.zeros(values[:, 0].shape), 0.0, self.limit, tails)
        else:
            scores.standardize(values, zero_share, self.zero_place, self.limit, tails)
        return tails


@dataclass(frozen=True)
class Standardized(NormalScore):
    distribution: Any = "empirical"  # a name, or a tuple of the candidates for a choice
    method: str | None = None
    plotting_offset: ClassVar[float] = GRINGORTEN
    can_pool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "distribution", self._read_distribution())
        fits = (DISTRIBUTIONS[name].fits for name in self.candidates)
        methods = list(max(fits, key=len, default=["ranks"]))  # only the gamma has several
        method = choose(f"For {self.distribution}, method", self.method or methods[0], methods)
        object.__setattr__(self, "method", method)
        if self.is_empirical and self.zero_place != ZERO_PLACES["center"]:
            raise OptionError("zeros='upper' needs a fitted distribution: ranks centre their ties.")

    def _read_distribution(self) -> str | tuple[str, ...]:
        given = self.distribution
        if isinstance(given, list | tuple) and given:
            names = tuple(dict.fromkeys(choose("A candidate", n, DISTRIBUTIONS) for n in given))
            return names if len(names) > 1 else names[0]
        if choose("distribution", given, [*DISTRIBUTIONS, "empirical", "best"]) == "best":
            return BEST_OF_RAIN if hasattr(self, "zeros") else BEST_OF_ANY_SIGN
        return given

    @property
    def candidates(self) -> tuple[str, ...]:
        """The parametric distributions that may be fitted."""
        if self.is_empirical:
            return ()
        return self.distribution if isinstance(self.distribution, tuple) else (self.distribution,)

    @property
    def choice(self) -> Choice | None:
        if len(self.candidates) < 2:
            return None
        fits = {name: list(DISTRIBUTIONS[name].fits) for name in self.candidates}
        return Choice({n: str(self.method) if len(f) > 1 else f[0] for n, f in fits.items()})

    @property
    def attrs(self) -> dict[str, Any]:
        listed = {"distribution": f"best of {', '.join(self.candidates)}"} if self.choice else {}
        return super().attrs | listed

    @property
    def is_empirical(self) -> bool:
        return self.distribution == "empirical"

    @property
    def has_distribution(self) -> bool:
        """Whether these options standardize at all. A normalized RDI is only a ratio."""
        return True

    @property
    def is_reversed(self) -> bool:
        """Whether the index is minus the score, so that high values of its input are dry."""
        return False

    @property
    def has_zeros(self) -> bool:
        """Whether zeros are a mass of their own, apart from the distribution."""
        positive = any(DISTRIBUTIONS[name].positive for name in self.candidates)
        return positive or hasattr(self, "zeros")

    def combine(self, series: Tiles) -> Tiles:
        if self.takes_any_values and self.has_zeros:
            (values,) = series.values()
            negative = values < 0
            known = values.size - np.count_nonzero(np.isnan(values))
            gather(_Negatives(self.distribution), np.count_nonzero(negative), known)
            values[negative] = 0
        return series

    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        if self.is_empirical:
            return {"sample": calibration_sample(years)}
        zeros = {"zero_share": ZERO_SHARE} if self.has_zeros else {}
        if self.choice:
            return self.choice.outputs() | zeros
        outputs = {
            name: parameter(f"{self.distribution}: {meaning}")
            for name, meaning in DISTRIBUTIONS[self.distribution].parameters.items()
        }
        return outputs | zeros

    def fit(self, sample: Sample) -> Tiles:
        return self.fit_above(sample, 0.0 if self.has_zeros else -np.inf)

    def fit_above(self, sample: Sample, bottom: float) -> Tiles:
        """The fit to the values above `bottom`. The rest are zeros."""
        status, zero_share = sample.screen(sample.values, bottom)
        if self.is_empirical:
            known = sample.values[:, sample.first : sample.last].astype(np.float32)
            return {"sample": known, "status": self.judge(status, zero_share, zero_share[None])}
        if self.choice:
            fitted, parameters = self.choice.fit(sample, bottom)
            parameters["distribution"][status != Status.OK] = NO_CHOICE
        else:
            distribution = DISTRIBUTIONS[self.distribution]
            fit = distribution.fits[str(self.method)]
            fitted = fit(sample.values, sample.first, sample.last, bottom)
            parameters = dict(zip(distribution.parameters, fitted, strict=True))
        parameters["status"] = self.judge(status, zero_share, fitted)
        return parameters | ({"zero_share": zero_share} if self.has_zeros else {})

    def tails(self, values: np.ndarray, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        """Signed tails of `values` (groups, any number, LANES), before zeros are mixed in."""
        if self.is_empirical:
            return empirical_tails(values, parameters["sample"], dtype, self.plotting_offset)
        tails = tiles.empty(values.shape, dtype)
        if self.choice:
            self.choice.tails(values, parameters, tails)
        else:
            ((name, _, fitted),) = self.each_fit(parameters)
            DISTRIBUTIONS[name].tails(values, fitted, tails)
        return tails

    def each_fit(self, parameters: Tiles) -> Iterator[tuple[str, Any, np.ndarray]]:
        """Each distribution in use: its name, where it is used, and its parameters."""
        if self.choice:
            yield from self.choice.each(parameters)
        else:
            names = DISTRIBUTIONS[self.distribution].parameters
            yield self.distribution, True, np.array([parameters[name] for name in names])

    def zero_mass(self, values: np.ndarray, parameters: Tiles) -> tuple[np.ndarray, Any]:
        """Values that are at most 0 where `values` belong to a mass of zeros, and its share."""
        return values, parameters.get("zero_share")

    def transform(self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        tails = self.tails(sample.values, parameters, dtype)
        zeros, share = self.zero_mass(sample.values, parameters)
        index = self.score(zeros, tails, share)
        return np.negative(index, out=index) if self.is_reversed else index
