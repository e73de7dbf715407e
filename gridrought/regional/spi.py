"""`regional_spi`: SPI whose shape comes from a region and whose scale from each site."""

import functools
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import numpy.typing as npt
import xarray as xr
from dask.base import tokenize

from gridrought.cube.bridge import Output, Tiles
from gridrought.cube.loading import OnDisk, computed_once
from gridrought.cube.pairing import match_labels
from gridrought.cube.progress import shows_progress
from gridrought.cube.tally import count, judged_now, uncounted
from gridrought.errors import InputError, OptionError, choose, listed
from gridrought.indices.choice import NO_CHOICE
from gridrought.indices.distributions import DISTRIBUTIONS, from_lmoments
from gridrought.indices.fitting import fit_transform, restore, transform
from gridrought.indices.seasons import Sample
from gridrought.indices.standardized import SPI
from gridrought.indices.standardizing import CLIP
from gridrought.io.results import open_result
from gridrought.kernels.status import Status
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale
from gridrought.records.periods import PeriodLike
from gridrought.records.provenance import provenance
from gridrought.records.record import TRACE
from gridrought.regional.analysis import is_auto, make_splitter, report_outside, require_room
from gridrought.regional.curves import CANDIDATES
from gridrought.regional.forming import (
    MIN_SITES,
    Characteristics,
    Splitter,
    read_characteristics,
    site_features,
)
from gridrought.regional.measures import HETEROGENEOUS, HOMOGENEOUS, Region, Simulation
from gridrought.regional.membership import Regions, given_regions, rows_by_code
from gridrought.regional.result import FORMAT_VERSION, VERSION_ATTR, RegionalAnalysis
from gridrought.regional.sites import MOMENT_OUTPUTS, Sites, site_moments
from gridrought.regional.totals import SeasonWindow, calibrating, describe_sites, of_window

_CHECKED_REGIONS, _CHECKED_SITES, _CHECKED_SEASONS = 8, 100, 4
_VALUES_AT_ONCE, _CHUNK_SITES = 2**18, 2**14
_REGION_ATTRS = {"long_name": "Region, counted from 1 along the attribute `regions`; 0 for none"}


@dataclass(frozen=True)
class _SiteMoments(SPI):
    """SPI up to the point where a site's own L-moments would become its parameters."""

    def parameters(self, variables: list[str], years: int) -> dict[str, Output]:
        return MOMENT_OUTPUTS

    def fit(self, sample: Sample) -> Tiles:
        return site_moments(sample, sample.values)


def _analysis_in(regions: object) -> xr.Dataset | None:
    """The regions and distributions of a regional analysis, or of its file; None for all else."""
    if isinstance(regions, Mapping) and any(
        isinstance(one, RegionalAnalysis) for one in regions.values()
    ):
        raise OptionError(f"regions holds an analysis for each of {listed(regions)}. Select one.")
    if isinstance(regions, RegionalAnalysis):
        return regions.regions[["chosen"]].assign(site_region=regions.sites["site_region"])
    if isinstance(regions, str | os.PathLike) and Path(regions).suffix in (".nc", ".zarr"):
        with open_result(regions) as stored:
            return _analysis_in(stored)
    if not isinstance(regions, xr.Dataset) or VERSION_ATTR not in regions.attrs:
        return None
    if regions.attrs[VERSION_ATTR] > FORMAT_VERSION:
        raise InputError("The regional analysis is from a later version of gridrought. Upgrade it.")
    if "season" in regions.dims:
        seasons = listed(regions["season"].values)
        raise OptionError(f"regions holds an analysis for each of {seasons}. Give that of one.")
    return regions[["chosen", "site_region"]].compute()


def _analysed_regions(analysis: xr.Dataset, like: xr.DataArray) -> np.ndarray:
    """The position along `region` of each cell of `like`, flat, or -1."""
    codes = analysis["site_region"]
    if codes.ndim == like.ndim == 1:
        own, wanted = (one[one.dims[0]].to_index().astype(str) for one in (codes, like))
        return np.append(codes.values, -1)[own.get_indexer(wanted)]
    if set(codes.dims) != set(like.dims):
        raise InputError(
            f"The analysis has its sites along {codes.dims}, and the rain along {like.dims}. "
            "Analyse the same gauges or grid."
        )
    for dim in like.dims:
        codes = match_labels("The analysis", codes, like, dim)
    return codes.transpose(*like.dims).values.ravel()


def _automatic(
    pr: Data,
    params: xr.Dataset,
    like: xr.DataArray,
    usable: np.ndarray,
    splitter: Splitter,
    characteristics: Characteristics | None,
) -> np.ndarray:
    """Regions for each calendar month and scale, as (those, sites)."""
    with uncounted():
        pipeline, series, _ = restore(pr, params)
    by_scale = []
    for scale in pipeline.scales:
        windows = [SeasonWindow("", month, scale) for month in range(1, 13)]
        with uncounted():
            described = describe_sites(pipeline, series, windows)
        groups = read_characteristics(described, like, characteristics, usable)
        codes = np.full((12, like.size), -1)
        for month, window in enumerate(windows):
            one = of_window(described, month)
            sites = Sites.of(calibrating(one, pipeline, window), like.dims)
            rows = np.flatnonzero(sites.usable)
            if len(rows):
                require_room(like.size, len(rows), one.sizes["year"])
                features, _ = site_features(groups, characteristics, rows)
                for number, (own, _) in enumerate(splitter.split(sites[rows], features)):
                    codes[month, rows[own]] = number
        by_scale.append(codes)
    return np.stack(by_scale, axis=1).reshape(-1, like.size)


@dataclass(frozen=True)
class _Moments:
    """The sites' L-moments for each *fit*: one season of the year at one scale.

    Where memory is short they are lazy, from disk.
    """

    dataset: xr.Dataset

    @functools.cached_property
    def like(self) -> xr.DataArray:
        """An array along the sites alone."""
        return self.dataset["n_invalid"]

    @functools.cached_property
    def layout(self) -> xr.Variable:
        """One of the moments, with the season first and the sites last."""
        return self.dataset.variables["t"].transpose(..., *self.like.dims)

    @functools.cached_property
    def usable(self) -> np.ndarray:
        return np.asarray(np.isfinite(self["t"]).any(axis=0))

    def __getitem__(self, name: str) -> Any:
        """As (fits, sites)."""
        values = self.dataset.variables[name].transpose(*self.layout.dims).data
        return values.reshape(-1, self.like.size)

    def of_fits(self, fits: int | slice) -> Tiles:
        return {name: np.asarray(self[name][fits]) for name in (*MOMENT_OUTPUTS, "status")}

    def shaped(self, values: Any, attrs: Mapping[str, object], name: str) -> xr.Variable:
        """The reverse of indexing. `name` stands for values that are on disk."""
        layout = self.layout
        values = values.reshape(layout.shape)
        if isinstance(values, OnDisk):
            side = round(_CHUNK_SITES ** (1 / self.like.ndim))
            values = values.lazy(
                tuple(side if d in self.like.dims else -1 for d in layout.dims), name
            )
        variable = xr.Variable(layout.dims, values, attrs, layout.encoding)
        return variable.transpose(*self.dataset.variables["t"].dims)


def _check_given(
    moments: _Moments,
    codes: np.ndarray,
    names: np.ndarray,
    splitter: Splitter,
) -> None:
    """Refuse regions of one site, and warn if one of the largest is plainly heterogeneous."""
    groups = rows_by_code(codes, moments.usable)
    single = [names[code] for code, rows in groups.items() if len(rows) < 2]
    if single and len(single) == len(groups):
        raise InputError("No region has 2 usable sites. Give more sites, or use gd.spi.")
    if single:
        count(1, f"Region {listed(single)} has one usable site, which keeps its own distribution.")
    seed, limit = splitter.simulation.seed, max(splitter.max_heterogeneity, HETEROGENEOUS)
    largest = sorted(groups, key=lambda code: -len(groups[code]))[:_CHECKED_REGIONS]
    seasons = np.linspace(0, moments.layout.shape[0], _CHECKED_SEASONS, endpoint=False, dtype=int)
    found: dict[str, list[float]] = {}
    for fit in seasons * (len(moments["t"]) // moments.layout.shape[0]):
        own = moments.of_fits(fit)
        for code in largest:
            rows = groups[code][np.isfinite(own["t4"][groups[code]])]
            rows = np.random.default_rng(seed).permutation(rows)[:_CHECKED_SITES]
            if len(rows) > 1:
                sites = Sites.of_moments({name: values[rows] for name, values in own.items()})
                region = Region(sites, Simulation(seed=seed))
                found.setdefault(names[code], []).append(region.rough_heterogeneity())
    typical = {name: np.median(values) for name, values in found.items()}
    failing = [f"{name} (H1 about {h:.0f})" for name, h in typical.items() if h >= limit]
    if failing:
        count(
            1,
            f"Region {listed(failing)} is heterogeneous, so one distribution does not suit all "
            "its sites. Use regions='auto', or test your own with gd.regional_analysis.",
        )


def _site_fits(
    name: str, t: np.ndarray, t3: Any, pools: np.ndarray, mean: np.ndarray
) -> np.ndarray:
    """The parameters of each site, from the growth curve of its pool and its own `mean`."""
    fitted = from_lmoments(name, 1.0, t, t3).take(pools, axis=1)
    fitted[slice(1, 2) if name == "gamma" else slice(2)] *= mean  # any location, and the scale
    return fitted


def _pooled_fits(
    index: SPI, moments: Tiles, codes: np.ndarray, chosen: np.ndarray
) -> dict[str, np.ndarray]:
    """The parameters, `status` and `region` as (fits, sites), from moments of that shape."""
    status, zero_share = moments["status"].copy(), moments["zero_share"]
    status[(codes < 0) & (status == Status.OK)] = Status.NO_DATA
    regions = np.where(status == Status.OK, codes + 1, 0).astype(np.int32)
    # A pool is a region in one fit. Those of region 0 hold the sites that are left out.
    pools = regions + (codes.max() + 2) * np.arange(len(regions))[:, None]
    weights = np.multiply(moments["n_years"], regions > 0, dtype=float).ravel()
    with np.errstate(invalid="ignore"):
        years = np.bincount(pools.ravel(), weights)
        t = np.bincount(pools.ravel(), weights * moments["t"].ravel()) / years
        t3: np.ndarray | float = np.nan
        if index.distribution != "gamma":
            t3 = np.bincount(pools.ravel(), weights * moments["t3"].ravel()) / years
    mean = moments["site_mean"]
    if index.choice:
        number = np.array([index.candidates.index(name) for name in chosen], np.int8)[regions - 1]
        fitted = np.full((3, *status.shape), np.nan)
        for at, name in enumerate(index.candidates):
            own = _site_fits(name, t, t3, pools, mean)
            np.copyto(fitted[: len(own)], own, where=number == at)
        status = index.judge(status, zero_share, fitted[:2])
        number[status > Status.OFTEN_ZERO] = NO_CHOICE
        found = dict(zip(index.choice.outputs(), [number, *fitted], strict=True))
    else:
        fitted = _site_fits(index.distribution, t, t3, pools, mean)
        status = index.judge(status, zero_share, fitted)
        found = dict(zip(DISTRIBUTIONS[index.distribution].parameters, fitted, strict=True))
    found["zero_share"] = np.where(status > Status.OFTEN_ZERO, np.nan, zero_share)
    return found | {"status": status, "region": regions}


def _parameters(index: SPI, moments: _Moments, codes: np.ndarray, chosen: np.ndarray) -> xr.Dataset:
    """Ordinary SPI parameters: each site's mean with its region's L-CV and L-skewness.

    `chosen` names the distribution of each region, where they differ.
    """
    shape, is_lazy = moments["t"].shape, moments.layout.chunks is not None
    found: dict[str, Any] = {}
    step = max(_VALUES_AT_ONCE // shape[1], 1)
    for rows in (slice(first, first + step) for first in range(0, shape[0], step)):
        own = codes[rows] if codes.ndim > 1 else codes
        for name, values in _pooled_fits(index, moments.of_fits(rows), own, chosen).items():
            if name not in found:
                found[name] = (OnDisk if is_lazy else np.empty)(shape, values.dtype)
            found[name][rows] = values
    attrs = {name: output.attrs for name, output in index.parameters(["pr"], 0).items()}
    attrs |= {"status": moments.dataset["status"].attrs, "region": _REGION_ATTRS}
    token = tokenize(moments.dataset, index.options, codes, chosen) if is_lazy else ""
    variables = {n: moments.shaped(found[n], own, f"{n}-{token}") for n, own in attrs.items()}
    return moments.dataset.drop_vars([*MOMENT_OUTPUTS, "status"]).assign(variables)


@public("pr")
@shows_progress
def regional_spi(
    pr: Data,
    *,
    scale: Scale = 1,
    regions: Regions | RegionalAnalysis | None = None,
    calibration: PeriodLike | None = None,
    distribution: str | None = None,
    zeros: str = "center",
    trace: float = TRACE,
    clip: float | None = CLIP,
    freq: str = "month",
    max_missing: int = 0,
    dtype: npt.DTypeLike = "float32",
    with_parameters: bool = False,
    dependence: bool = True,
    simulations: int = 500,
    seed: int = 0,
    characteristics: Characteristics | None = None,
    min_sites: int = MIN_SITES,
    max_heterogeneity: float = HOMOGENEOUS,
) -> xr.DataArray | xr.Dataset:
    """SPI from each region's distribution, scaled by each site's mean.

    Parameters
    ----------
    pr : DataArray or Dataset
        Rain at gauges or on a grid.
    distribution : str, optional
        "gamma", "pe3", "glo", "gev", "gno" or "gpa". By default each region's own if the regions
        are an analysis, and else the gamma.
    with_parameters : bool
        Also return each site's `region` and the parameters, for `gd.transform` and `gd.update`.
    regions : str, path, list, dict, DataArray or RegionalAnalysis, optional
        By default one region. "auto" forms them from the sites' characteristics, for each calendar
        month and scale. Or a regional analysis, or its .nc or .zarr; a label for each site (a list,
        a coordinate's name, a table of site and region, {site: region} or {region: [sites]}); or
        polygons or a raster of labels.
    dependence : bool
        Simulate sites as correlated as the real ones. Without, the measures are the classical ones.
    simulations : int
        The simulated regions behind each test, from 50 to 100,000.
    characteristics : list of str or dict, optional
        For automatic regions: names among position, elevation, annual rain, seasonality (together
        the default) and the data's coordinates, or {name: a value for each site}.
    min_sites : int
        For automatic regions: the fewest sites in one.
    max_heterogeneity : float
        For automatic regions: a region is halved from this H1 up. A given region draws a warning
        from this H1 up, or from 2 if that is more.

    Returns
    -------
    DataArray
        The index, with the dimensions of the input; a Dataset if it has the parameters too. The fit
        is made at the call, and the index of Dask data is lazy.

    References
    ----------
    Hosking and Wallis (1997), Regional Frequency Analysis, Cambridge University Press.

    Yurekli et al. (2012), Atmósfera 25, 85-105, for its use with drought.

    Examples
    --------
    >>> import gridrought as gd
    >>> pr = gd.sample().pr[:, 8:11, 8:11]
    >>> fitted = gd.regional_spi(pr, scale=3, calibration=(1991, 2020), with_parameters=True)
    >>> bool(gd.transform(pr[-12:], fitted)[-1].equals(fitted.spi[-1]))
    True
    """
    analysis = _analysis_in(regions)
    chosen = np.array([distribution or "gamma"])
    if analysis is not None and distribution is None:
        chosen = np.array(analysis["chosen"].values.tolist())
        # In a stack of seasons, a region that only other seasons have has no sites and no choice.
        chosen[chosen == ""] = chosen[chosen != ""][0]
    candidates = [choose("distribution", name, ["gamma", *CANDIDATES]) for name in chosen.tolist()]
    splitter = make_splitter(simulations, seed, dependence, min_sites, max_heterogeneity)
    auto = is_auto(regions, characteristics)
    if auto and freq != "month":
        raise OptionError(f"regions='auto' works by month, not freq={freq!r}. Give the regions.")
    options: dict[str, Any] = {"distribution": candidates, "method": "lmoments"}
    options |= {"zeros": zeros, "trace": trace, "clip": clip}
    settings: dict[str, Any] = {"scale": scale, "calibration": calibration, "freq": freq}
    settings |= {"max_missing": max_missing, "with_index": False}
    index = SPI(**options)
    with judged_now(is_told=False):
        fitted = fit_transform(_SiteMoments(**options), pr, **settings)
        moments = _Moments(computed_once(fitted, fitted["n_invalid"].dims, copies=2))
    like = moments.like
    if auto:
        whole = _parameters(index, moments, np.zeros(like.size, int), chosen)
        codes = _automatic(pr, whole, like, moments.usable, splitter, characteristics)
        named = "auto"
    else:
        if analysis is None:
            codes, names = given_regions(cast(Regions, regions), like)
            report_outside(codes, moments.usable, like)
            _check_given(moments, codes, names, splitter)
        else:
            codes, names = _analysed_regions(analysis, like), analysis["region"].values
            report_outside(codes, moments.usable, like)
            moments.dataset.attrs |= provenance(moments.dataset, analysis)
        named = json.dumps([str(name) for name in names], ensure_ascii=False)
    params = _parameters(index, moments, codes, chosen).assign_attrs(regions=named)
    del moments
    spi = transform(pr, params, dtype=dtype, check=False)  # they were fitted to this data
    spi.attrs |= {"long_name": f"Regional {index.long_name}", "regions": named}
    return params.assign(spi=spi) if with_parameters else spi
