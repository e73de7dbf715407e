"""The non-stationary SPI: a gamma whose mean and spread follow time or covariates."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt
import pandas as pd
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.errors import InputError, OptionError, choose, listed, warn
from gridrought.indices.choice import NO_CHOICE, choice_output
from gridrought.indices.definition import Index, parameter
from gridrought.indices.distributions import DISTRIBUTIONS
from gridrought.indices.fitting import Timing, compute_index
from gridrought.indices.model_terms import (
    MAX_TERMS,
    ModelTerms,
    monthly_covariates,
    orthonormal,
    read_models,
)
from gridrought.indices.seasons import Sample
from gridrought.indices.standardized import RAIN
from gridrought.indices.standardizing import CLIP, ZERO_SHARE, NormalScore
from gridrought.kernels import tiles, varying_gamma, varying_tails
from gridrought.kernels.screening import count_above
from gridrought.kernels.simd import LANES
from gridrought.kernels.status import Status
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale, check_count
from gridrought.records.periods import PeriodLike
from gridrought.records.record import TRACE, Record

WET_YEARS_PER_COEFFICIENT = 2
_PARTS = {"mean": "mean", "spread": "coefficient of variation"}
_SCORES = {
    "log_likelihood": "Log-likelihood of the wet totals",
    "aic": "Akaike's information criterion",
    "bic": "Bayesian information criterion",
}
Models = str | Sequence[str] | None


def _join(*designs: np.ndarray) -> np.ndarray:
    """The terms of all `designs` in one, by season if any of them is."""
    seasons = max(map(len, designs))
    repeated = [np.repeat(design, seasons // len(design), axis=0) for design in designs]
    return np.ascontiguousarray(np.concatenate(repeated, axis=1))


@dataclass(frozen=True)
class NSPI(NormalScore):
    name = "nspi"
    long_name = "Non-stationary Standardized Precipitation Index (against each year's own climate)"
    reference = "Russo et al. (2013); Rigby and Stasinopoulos (2005)"
    inputs = (RAIN,)
    transform_options = ("clip", "zeros", "extrapolate", "covariates")
    reports_likelihood: ClassVar[bool] = True

    mean: Any = None
    spread: Any = None
    covariates: Any = None
    criterion: str = "aic"
    extrapolate: bool = False
    spline_df: int = 3
    zeros: str = "center"
    trace: float = TRACE
    model_terms: Any = dataclasses.field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        choose("criterion", self.criterion, ["aic", "bic"])
        choose("extrapolate", self.extrapolate, [False, True])
        check_count("spline_df", self.spline_df, 2, 12)
        if self.covariates is not None:
            object.__setattr__(self, "covariates", monthly_covariates(self.covariates))
        for part in _PARTS:
            models = read_models(part, getattr(self, part), list(self.covariates or ()))
            object.__setattr__(self, part, models)

    @property
    def attrs(self) -> dict[str, Any]:
        names = {
            name: ", ".join(getattr(self, name) or ["none"]) for name in (*_PARTS, "covariates")
        }
        return super().attrs | names | {"distribution": "gamma", "method": "mle"}

    def changed(self, **options: Any) -> Index:
        """Coefficients are stored by position, so newer covariates take the order of the fit."""
        if self.covariates and options.get("covariates") is not None:
            newer = monthly_covariates(options["covariates"])
            if len(newer) == len(self.covariates) == 1 and newer.keys() != self.covariates.keys():
                warn(f"The covariate {listed(newer)} is taken for {listed(self.covariates)}.")
                newer = dict(zip(self.covariates, newer.values(), strict=True))
            parts = {part for model in (*self.mean, *self.spread) for part in model.split("+")}
            used = [name for name in self.covariates if parts & {name, "covariates"}]
            if not newer.keys() >= set(used):
                raise InputError(
                    f"The parameters were fitted to the covariates {listed(used)}, and these are "
                    f"{listed(newer)}. Pass the same series, under the same names."
                )
            options["covariates"] = {name: newer[name] for name in self.covariates if name in newer}
        return super().changed(**options)

    def prepared(self, series: Record, calibration: tuple[int, int]) -> "NSPI":
        index, steps = dataclasses.replace(self), series.steps
        model_terms = ModelTerms(
            calibration,
            self.spline_df,
            self.covariates or {},
            self.extrapolate,
            steps.freq,
            steps.calendar,
        )
        object.__setattr__(index, "model_terms", model_terms)
        terms = model_terms.names(*self.mean, *self.spread)
        if len(terms) > MAX_TERMS:
            raise OptionError(f"The models have {len(terms)} terms. Use at most {MAX_TERMS}.")
        if self.covariates:
            index._check_covariates(series, [term for term in terms if term in self.covariates])
        return index

    def _check_covariates(self, series: Record, names: list[str]) -> None:
        if not names:
            raise OptionError(
                f"No model uses the covariates ({', '.join(self.covariates)}). "
                "Use mean='covariates', or name one, as in mean='linear+enso'."
            )
        steps, (first, last) = series.steps[series.position], self.model_terms.calibration
        years = np.arange(steps.year[0], steps.year[-1] + 1)
        values = self.model_terms.design(names, years)[steps.season, :, steps.year - years[0]]
        if np.isnan(values).any():
            row, column = np.argwhere(np.isnan(values))[0]
            raise InputError(
                f"The covariate {names[column]!r} has no value for {steps.label(row)}. Pass "
                "`covariates` that cover the data, or select a period that they cover."
            )
        if not self.extrapolate and (years[0] < first or years[-1] > last):
            warn(
                f"Outside {first}-{last} the covariates are held at their nearest calibration "
                "year. Use extrapolate=True to follow their own values there."
            )

    def _terms(self, part: str) -> list[str]:
        return self.model_terms.names(*getattr(self, part))

    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        outputs = {}
        for part, meaning in _PARTS.items():
            terms, models = self._terms(part), getattr(self, part)
            attrs = {"long_name": f"Coefficients of the log {meaning}", "terms": ", ".join(terms)}
            outputs[f"{part}_coefficients"] = Output(
                {f"{part}_term": len(terms)}, "float64", attrs=attrs
            )
            if len(models) > 1:
                outputs[f"{part}_model"] = choice_output(f"Model of the {meaning}", models)
        for name, meaning in _SCORES.items():
            outputs[name] = parameter(meaning)
        return outputs | {"zero_share": ZERO_SHARE}

    def fit(self, sample: Sample) -> Tiles:
        status, zero_share = sample.screen(sample.values, 0.0)
        wet = count_above(sample.values, sample.first, sample.last, 0.0)
        start = DISTRIBUTIONS["gamma"].fits["mle"](sample.values, sample.first, sample.last, 0.0)
        start[:, status != Status.OK] = np.nan
        pairs = list(itertools.product(self.mean, self.spread))
        sizes = [sum(len(self.model_terms.names(model)) for model in pair) for pair in pairs]
        too_few = wet < WET_YEARS_PER_COEFFICIENT * min(sizes)
        status[(status == Status.OK) & too_few] = Status.TOO_FEW_WET_VALUES
        best: Tiles = {}
        for pair, size in zip(pairs, sizes, strict=True):
            usable = np.where(wet >= WET_YEARS_PER_COEFFICIENT * size, start, np.nan)
            fitted = self._fit_model(
                sample, pair, usable, self.reports_likelihood or len(pairs) > 1
            )
            if "log_likelihood" in fitted:
                fitted["aic"] = 2 * size - 2 * fitted["log_likelihood"]
                fitted["bic"] = np.log(wet.clip(1)) * size - 2 * fitted["log_likelihood"]
            best = self._better(best, fitted) if best else fitted
        status = self.judge(status, zero_share, best["mean_coefficients"][None, :, 0])
        for part in _PARTS:
            if f"{part}_model" in best:
                best[f"{part}_model"][status > Status.OFTEN_ZERO] = NO_CHOICE
        return best | {"zero_share": zero_share, "status": status}

    def _better(self, best: Tiles, other: Tiles) -> Tiles:
        wins = (other[self.criterion] < best[self.criterion]) | np.isnan(best[self.criterion])
        return {
            name: np.where(wins if values.ndim == 2 else wins[:, None], other[name], values)
            for name, values in best.items()
        }

    def _fit_model(
        self, sample: Sample, models: tuple[str, ...], start: np.ndarray, with_likelihood: bool
    ) -> Tiles:
        """Coefficients for the terms of all candidates, with 0 for those that `models` lack."""
        years = tuple(sample.seasons.years[sample.first : sample.last].tolist())
        terms = [self.model_terms.names(model) for model in models]
        bases = [orthonormal(self.model_terms, model, years) for model in models]
        design, split = _join(*(basis for basis, _ in bases)), len(terms[0])
        groups, fitted = len(sample.values), {}
        found = np.empty((groups, design.shape[1], LANES))
        products = np.ascontiguousarray(design[:, None] * design[:, :, None], np.float32)
        varying_gamma.fit_varying(sample.values, sample.first, products, split, start, found)
        if with_likelihood:
            total = fitted["log_likelihood"] = np.empty((groups, LANES))
            varying_gamma.log_likelihood(sample.values, sample.first, design, split, found, total)
        for n, part in enumerate(_PARTS):
            every, candidates, undo = self._terms(part), getattr(self, part), bases[n][1]
            placed = np.eye(len(every))[:, [every.index(term) for term in terms[n]]] @ undo
            own = np.split(found, [split], axis=1)[n].reshape(-1, len(undo), len(terms[n]), LANES)
            fitted[f"{part}_coefficients"] = (placed @ own).reshape(groups, -1, LANES)
            if len(candidates) > 1:
                number = candidates.index(models[n])
                fitted[f"{part}_model"] = np.full((groups, LANES), number, np.int8)
        return fitted

    def design(self, sample: Sample) -> tuple[np.ndarray, int]:
        """The terms of mean and spread in the sample's years, and how many are the mean's."""
        years = sample.seasons.years
        mean, spread = (self.model_terms.design(self._terms(part), years) for part in _PARTS)
        return _join(mean, spread), mean.shape[1]

    def sample_tails(self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        """Signed tails of the sample, each year under its own gamma, before zeros are mixed in."""
        coefficients = np.concatenate([parameters[f"{p}_coefficients"] for p in _PARTS], axis=1)
        tails = tiles.empty(sample.values.shape, dtype)
        varying_tails.varying_tails(sample.values, *self.design(sample), coefficients, tails)
        return tails

    def transform(self, sample: Sample, parameters: Tiles, dtype: npt.DTypeLike) -> np.ndarray:
        tails = self.sample_tails(sample, parameters, dtype)
        return self.score(sample.values, tails, parameters["zero_share"])


class _IndexOnly(NSPI):
    reports_likelihood = False  # `nspi` returns no parameters, so it need not pay for AIC and BIC


@public("pr")
def nspi(
    pr: Data,
    *,
    scale: Scale = 1,
    calibration: PeriodLike | None = None,
    mean: Models = None,
    spread: Models = None,
    covariates: pd.DataFrame | pd.Series | Data | None = None,
    criterion: str = "aic",
    extrapolate: bool = False,
    spline_df: int = 3,
    zeros: str = "center",
    trace: float = TRACE,
    clip: float | None = CLIP,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
) -> xr.DataArray:
    """The non-stationary SPI: how dry a total is against its own year's climate.

    `gd.fit(pr, index="nspi", ...)` gives the coefficients, AIC, BIC and `status`.

    Parameters
    ----------
    pr : DataArray or Dataset
        Precipitation in any common units, hourly to monthly; or a Dataset that holds `pr`.
    mean : str or list of str, optional
        What the log mean follows: "constant", "linear", "spline", "covariates", one covariate's
        name, or a sum such as "linear+enso". The default is "linear", or "covariates" if any are
        given. A list, or "best" for all the plain ones, leaves the choice to `criterion` in each
        cell and calendar month.
    spread : str or list of str, optional
        What the log coefficient of variation follows, given like `mean`.
    covariates : DataFrame, Series, Dataset or DataArray, optional
        Series that all cells share, by date or by year. A window takes the value of its last month.
    criterion : str
        "aic" or "bic".
    extrapolate : bool
        Outside the calibration period, follow the trend and the covariates. By default the
        distribution stays that of the nearest calibration year.
    spline_df : int
        The degrees of freedom of the natural cubic spline, whose knots are evenly spaced.

    Returns
    -------
    DataArray
        A standard normal score, negative when dry. It has the dimensions of the input, and is lazy
        if that is.

    References
    ----------
    Russo et al. (2013); Rigby and Stasinopoulos (2005), Generalized additive models for location,
    scale and shape.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.nspi(gd.sample().pr, scale=12, mean="spline", spread="constant").attrs["mean"]
    'spline'
    """
    index = _IndexOnly(
        clip, mean, spread, covariates, criterion, extrapolate, spline_df, zeros, trace
    )
    timing = Timing(scale, calibration, freq, max_missing)
    return compute_index(index, pr, timing=timing, dtype=dtype)
