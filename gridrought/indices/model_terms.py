"""The terms that a non-stationary distribution follows: time, a spline in time, and covariates."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.errors import InputError, OptionError, choose
from gridrought.records.inputs import as_xarray
from gridrought.records.missing import without_codes
from gridrought.records.steps import steps_of_years
from gridrought.records.timeaxis import MAX_YEARS, plain_dates, read_time

TIME_MODELS = ("constant", "linear", "spline")
MAX_TERMS = 24
# By name, each as {"first_year": 1950, "values": [a value or None for each month from January]}.
Covariates = dict[str, dict[str, Any]]


def monthly_covariates(given: Any) -> Covariates:
    """Series in time as plain monthly values that can be saved as JSON."""
    given = as_xarray(given) if isinstance(given, xr.Dataset) else given
    if isinstance(given, pd.Series | xr.DataArray):
        given = {given.name or "covariate": given}
    if not isinstance(given, Mapping | pd.DataFrame) or not len(given):
        raise InputError(
            f"covariates={type(given).__name__} holds no named series. Pass a DataFrame, Series, "
            "Dataset or DataArray whose index is dates or years."
        )
    covariates = {
        str(name): _monthly_covariate(str(name), series) for name, series in given.items()
    }
    for name in covariates:
        if name in (*TIME_MODELS, "covariates", "best", "year") or "+" in name or "spline_" in name:
            raise InputError(f"A covariate cannot be called {name!r}. Rename it.")
    return covariates


def _monthly_covariate(name: str, series: Any) -> dict[str, Any]:
    if isinstance(series, dict) and series.keys() == {"first_year", "values"}:
        return series
    if isinstance(series, pd.Series):
        series = plain_dates(as_xarray(series))
    if isinstance(series, xr.DataArray):
        series = series.squeeze()
    if not isinstance(series, xr.DataArray) or series.ndim != 1 or series.dtype.kind not in "fiub":
        raise InputError(
            f"The covariate {name!r} is not one series of numbers in time. Pass a Series or "
            "DataArray with dates or years as its only dimension."
        )
    months, values = _by_month(name, without_codes(series.rename(name)))
    first_year, known = int(months.min()) // 12, np.isfinite(values)
    rows, size = months[known] - 12 * first_year, (int(months.max()) // 12 + 1 - first_year) * 12
    sums, counts = np.bincount(rows, values[known], size), np.bincount(rows, minlength=size)
    means = [float(total / n) if n else None for total, n in zip(sums, counts, strict=True)]
    return {"first_year": first_year, "values": means}


def _by_month(name: str, series: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """Each value with its month, counted from year 0. A yearly value serves twelve months."""
    labels = series[series.dims[0]].values
    if labels.dtype.kind in "iu":
        if labels.min() < 1 or labels.max() > MAX_YEARS or len(set(labels)) < len(labels):
            raise InputError(
                f"The covariate {name!r} is labelled {labels.min()} to {labels.max()}, which are "
                "not distinct years. Make the dates or years its index."
            )
        years = labels.astype(np.int64)
    else:
        series, axis = read_time(series)
        steps = steps_of_years("month", axis.calendar, *axis.years)
        if axis.freq != "year":
            return steps.key[steps.holding(axis.day)], series.values.astype(np.float64)
        years = steps.year[steps.holding(axis.day)]
    return np.add.outer(12 * years, range(12)).ravel(), np.repeat(series.values.astype(float), 12)


def read_models(option: str, given: Any, covariates: Sequence[str]) -> tuple[str, ...]:
    """The candidate models that the option `mean` or `spread` names."""
    if given is None:
        return ("covariates" if covariates else "linear",)
    if isinstance(given, str) and given == "best":
        return (*TIME_MODELS, *(["covariates"] if covariates else []))
    models = list(given) if isinstance(given, list | tuple) else [given]
    if not models:
        raise OptionError(f"{option}=[] names no model. Use, for example, 'linear'.")
    allowed = [*TIME_MODELS, *(["covariates", *covariates] if covariates else [])]
    parts = [[part.strip() for part in str(model).split("+")] for model in models]
    if not covariates and any("covariates" in model for model in parts):
        raise OptionError(f"{option}={given!r} needs covariates. Pass them as `covariates`.")
    return tuple(dict.fromkeys("+".join(choose(option, p, allowed) for p in m) for m in parts))


@dataclass(frozen=True, eq=False)
class ModelTerms:
    """The terms of all models, each as a table of seasons and years."""

    calibration: tuple[int, int]
    spline_df: int
    covariates: Covariates
    extrapolate: bool
    freq: str
    calendar: str

    def names(self, *models: str) -> list[str]:
        """The names of the terms in any of `models`, the constant first."""
        curves = [f"spline_{number}" for number in range(1, self.spline_df)]
        groups = {"linear": ["year"], "spline": ["year", *curves], "covariates": [*self.covariates]}
        parts = (part for model in models for part in model.split("+"))
        return list(dict.fromkeys(["constant", *(t for p in parts for t in groups.get(p, [p]))]))

    def design(self, terms: Sequence[str], years: np.ndarray) -> np.ndarray:
        """(seasons, terms, years), with one season if all are alike. NaN where unknown."""
        used = years if self.extrapolate else np.clip(years, *self.calibration)
        rows = [
            self._covariate(term, used, np.sign(used - years))
            if term in self.covariates
            else self._of_time(term, used)[None]
            for term in terms
        ]
        return np.stack(np.broadcast_arrays(*rows), axis=1)

    def _of_time(self, term: str, years: np.ndarray) -> np.ndarray:
        first, last = self.calibration
        if term == "constant":
            return np.ones(len(years))
        if term == "year":
            return years - (first + last) / 2
        place, knots = (years - first) / (last - first), np.linspace(0, 1, self.spline_df + 1)

        def cubic(knot: float) -> np.ndarray:
            return (np.maximum(place - knot, 0) ** 3 - np.maximum(place - 1, 0) ** 3) / (1 - knot)

        # Such differences span the natural cubic splines: straight beyond the outer knots.
        return cubic(knots[int(term.removeprefix("spline_")) - 1]) - cubic(knots[-2])

    def _covariate(self, name: str, years: np.ndarray, inward: Any) -> np.ndarray:
        """A month that a part year at either end lacks is held at the next year `inward`."""
        saved = self.covariates[name]
        table = np.array(saved["values"], np.float64).reshape(-1, 12)
        if self.freq == "year":
            table = table.mean(axis=1, keepdims=True)
        table = np.pad(table, ((1, 1), (0, 0)), constant_values=np.nan)
        own, nearer = (
            table[np.clip(years + shift - saved["first_year"] + 1, 0, len(table) - 1)]
            for shift in (0, inward)
        )
        calendar = "360_day" if self.calendar == "360_day" else "all_leap"
        months = steps_of_years(self.freq, calendar, 1, 1).month - 1
        return np.where(np.isnan(own), nearer, own)[:, months].T


@functools.lru_cache(maxsize=32)
def orthonormal(model_terms: ModelTerms, model: str, years: tuple[int, ...]) -> tuple[Any, Any]:
    """Terms with mean square 1 that span the design of `model`, and matrices that undo the change.

    Years that are NaN, and so have no data, take the mean of the others.
    """
    terms = model_terms.names(model)
    design = model_terms.design(terms, np.array(years))
    known = ~np.isnan(design)
    means = np.where(known, design, 0).sum(2, keepdims=True) / known.sum(2, keepdims=True).clip(1)
    design = np.where(known, design, means) / design.shape[2] ** 0.5
    design[~known.all(axis=1).any(axis=1)] = np.eye(*design.shape[1:])  # a season without data
    basis, triangle = np.linalg.qr(design.transpose(0, 2, 1))
    diagonal = np.diagonal(triangle, axis1=1, axis2=2)
    redundant = (abs(diagonal) <= 1e-7 * np.linalg.norm(design, axis=2)).any(axis=0)
    if redundant.any():
        raise InputError(
            f"Over the calibration period, {terms[redundant.argmax()]!r} adds nothing to "
            f"{', '.join(terms[: redundant.argmax()])}. Leave it out of the model."
        )
    sign = np.sign(diagonal)[:, :, None]
    return basis.transpose(0, 2, 1) * sign * design.shape[2] ** 0.5, np.linalg.inv(triangle * sign)
