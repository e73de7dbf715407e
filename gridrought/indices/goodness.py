"""Whether a fitted distribution suits the data, for each cell and calendar month."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.cube.tally import uncounted
from gridrought.errors import CalibrationError, InputError
from gridrought.indices.distributions import DISTRIBUTIONS
from gridrought.indices.fitting import map_pipeline, restore
from gridrought.indices.nonstationary import NSPI
from gridrought.indices.null_tables import p_values
from gridrought.indices.pipeline import Pipeline
from gridrought.indices.seasons import Sample
from gridrought.indices.standardizing import Standardized
from gridrought.kernels.misfit import misfit, untie
from gridrought.records.inputs import Data, public
from gridrought.records.provenance import provenance

_RESULTS = {
    "anderson_darling": "Anderson-Darling statistic of the calibration sample",
    "ks_distance": "Largest gap between the sample's and the fitted distribution function",
    "n": "Values tested, without zeros",
    "p_value": "Chance of so large an Anderson-Darling statistic if the distribution is right",
}


def _fits(
    index: NSPI | Standardized, sample: Sample, parameters: Tiles
) -> Iterator[tuple[str, str, Any, Any]]:
    """Each distribution in use, its method, where it is used and its parameters."""
    if isinstance(index, NSPI):
        # Terms in the mean and spread barely move the statistic's distribution from the gamma's.
        fitted = DISTRIBUTIONS["gamma"].fits["mle"](sample.values, sample.first, sample.last, 0.0)
        yield "gamma", "mle", True, fitted
    else:
        for name, is_used, fitted in index.each_fit(parameters):
            method = index.choice.methods[name] if index.choice else str(index.method)
            yield name, method, is_used, fitted


def _bottom(index: NSPI | Standardized, values: np.ndarray, parameters: Tiles) -> np.ndarray:
    """0 where zeros are a mass of their own, and else minus infinity, as (groups, LANES)."""
    if isinstance(index, NSPI) or index.has_zeros:
        return np.zeros(values[:, 0].shape)
    share = index.zero_mass(values, parameters)[1]
    if share is None:
        return np.full(values[:, 0].shape, -np.inf)
    return np.where(share > 0, 0.0, -np.inf)


def _test(index: NSPI | Standardized, sample: Sample, parameters: Tiles) -> np.ndarray:
    """The `_RESULTS` as (results, groups, LANES), for a sample without ties."""
    values, years = sample.values, sample.scale / sample.seasons.count
    if isinstance(index, NSPI):
        tails, bottom = index.sample_tails(sample, parameters, np.float32), 0.0
    else:
        tails = index.tails(sample.values, parameters, np.float32)
        bottom = 0.0 if index.has_zeros else -np.inf
        zeros, share = index.zero_mass(values, parameters)
        if share is not None and zeros is not values:  # a mass of zeros in some cells only
            values = np.where(zeros > 0, values, np.nan)
    found = misfit(values, tails, sample.first, sample.last, bottom)
    results = np.full((len(_RESULTS), *found.shape[1:]), np.nan)
    for name, method, used, fitted in _fits(index, sample, parameters):
        tested = used & np.isfinite(found[0] + fitted.sum(axis=0))
        statistic, _, size = own = found[:, tested]
        p_value = p_values(name, method, fitted[:, tested], statistic, size, years)
        results[:, tested] = [*own, p_value]
    return results


def _test_rounded(index: NSPI | Standardized, sample: Sample, parameters: Tiles) -> np.ndarray:
    """Likewise for any sample. With ties, the p-value is that of one spread over its rounding."""
    results, spread = _test(index, sample, parameters), sample.values.copy()
    dither = np.random.default_rng(0).random((sample.seasons.count, sample.last - sample.first))
    bottom = _bottom(index, spread, parameters)
    is_tied = untie(sample.values, sample.first, bottom, dither, spread).view(bool)
    is_tied &= ~np.isnan(results[-1])
    if is_tied.any():
        sample = replace(sample, windows=sample.windows | {next(iter(sample.windows)): spread})
        with uncounted():
            results[-1, is_tied] = _test(index, sample, index.fit(sample))[-1, is_tied]
    return results


def _run(pipeline: Pipeline, index: NSPI | Standardized, raw: Tiles) -> Tiles:
    series, invalid, _ = pipeline.clean(raw)
    by_scale = [
        _test_rounded(
            index,
            pipeline.to_fit(pipeline.sample(series, scale)),
            pipeline.at_scale(pipeline.given(raw), column),
        )
        for column, scale in enumerate(pipeline.scales)
    ]
    shape = (len(_RESULTS), len(invalid), pipeline.seasons.count, len(by_scale), -1)
    return dict(zip(_RESULTS, np.stack(by_scale, axis=2).reshape(shape), strict=True))


@public("data")
def goodness_of_fit(data: Data, params: xr.Dataset) -> xr.Dataset:
    """Test the distributions in `params` against the `data` to which `gd.fit` fitted them.

    The p-value allows for the parameters having come from the same data, for windows that overlap
    and for rounded values: a right distribution falls below 0.05 about 5 % of the time.

    Parameters
    ----------
    data : DataArray or Dataset
        The inputs of the index, over at least its calibration period.
    params : Dataset
        From `gd.fit`. The members of a fit with `pool` are tested as one sample.

    Returns
    -------
    Dataset
        `anderson_darling`, its `p_value`, `ks_distance` and `n` for each cell and calendar month,
        over the calibration period and without zeros. It is lazy if the data is.

    Examples
    --------
    >>> import gridrought as gd
    >>> pr = gd.sample().pr
    >>> gd.goodness_of_fit(pr, gd.fit(pr, scale=3)).p_value.dims
    ('month', 'lat', 'lon')
    """
    pipeline, series, given = restore(data, params)
    index, steps, (first, last) = pipeline.index, series.steps, pipeline.calibration
    if not isinstance(index, NSPI) and not (
        isinstance(index, Standardized) and index.has_distribution and not index.is_empirical
    ):
        raise InputError(
            f"These {index.name} parameters hold no fitted distribution to test. "
            "Fit spi, spei, ssi, eddi or nspi with one, such as distribution='pe3'."
        )
    if "regions" in params.attrs:
        raise InputError(
            "These parameters are pooled over regions, and the test holds for a cell's own fit. "
            "Use the Z statistic of gd.regional_analysis."
        )
    if first < steps.year[0] or last > steps.year[-1]:
        raise CalibrationError(
            f"The parameters were fitted to {first}-{last}, but the data runs from "
            f"{steps.label(0)} to {steps.label(-1)}. Pass the data that gd.fit was given."
        )
    pool, members = params.attrs.get("pool"), int(params.attrs.get("pool_size", 1))
    if pool and any(array.sizes.get(pool) != members for array in series.arrays.values()):
        raise InputError(
            f"The parameters were fitted to {members} members along {pool!r} together, and the "
            "test holds only for all of them. Pass the data that gd.fit was given."
        )
    pipeline = replace(pipeline, members=members)
    dims = pipeline.parameter_outputs()["status"].dims
    outputs = {name: Output(dims, attrs={"long_name": text}) for name, text in _RESULTS.items()}
    compute = functools.partial(_run, pipeline, index)
    result = map_pipeline(pipeline, series, outputs, given, compute, pool)
    described = {"tested_index": index.name, "distribution": index.attrs["distribution"]}
    return result.assign_attrs(described | pipeline.attrs | provenance(series.data, params))
