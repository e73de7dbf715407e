"""Growth curves and site quantiles, with error bounds by simulation.

Regions are simulated as in Hosking and Wallis (1997, 6.4). Their bounds take the error of a
quantile to be the same whatever the truth, but in the dry tail it shrinks fast as the skewness
grows. The errors of the L-moments hardly change. So each simulated region's errors are taken off
the observed L-moments, which gives a truth that could have led to them, and the bounds are
percentiles of the quantiles of those truths.
"""

import copy

import numpy as np
from scipy import special

from gridrought.kernels.regions import SCORE_NODES
from gridrought.regional.curves import fit_curve, quantile
from gridrought.regional.measures import Region
from gridrought.regional.membership import rows_by_code
from gridrought.regional.simulation import SimulatedRegions, simulate
from gridrought.regional.sites import site_blocks

_PROBES = 8  # sites of one kind whose simulated errors are kept
_FIT_LIMIT = 0.98  # of a simulated ratio, so that every simulated region has a fit


def _with_zeros(name: str, fit: np.ndarray, share: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Quantiles (..., levels) of a curve with mean 1, mixed with a `share` (...) of zeros."""
    with np.errstate(divide="ignore"):
        wet = (levels - share[..., None]) / (1 - share[..., None])
    found = quantile(name, fit[..., None], special.ndtri(np.where(wet > 0, wet, 0.5)))
    return np.where(wet > 0, np.maximum(found, 0), 0)


def _stretched(
    batch: SimulatedRegions,
    weights: np.ndarray,
    spread: float,
    probes: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The regional ratios with each site stretched at random; the probes' mean and stretch."""
    ahead = copy.deepcopy(rng)  # the stretches must average 1, and may be too many to keep
    average = sum(
        weights[rows] @ ahead.lognormal(0, spread, (len(weights[rows]), batch.count))
        for rows in site_blocks(len(weights))
    )
    ratios = np.zeros((3, batch.count))
    means, stretches = np.empty((2, len(probes), batch.count))
    for rows, (l1, t, t3, t4) in batch:
        stretch = rng.lognormal(0, spread, l1.shape) / average
        mean = np.maximum(1 + stretch * (l1 - 1), 1e-3)
        ratios += [weights[rows] @ ratio for ratio in (stretch * t * l1 / mean, t3, t4)]
        is_here = (probes >= rows.start) & (probes < rows.stop)
        here = probes[is_here] - rows.start
        means[is_here], stretches[is_here] = mean[here], stretch[here]
    return ratios, means, stretches


def _possible_truths(
    region: Region, name: str, probes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each simulation: a regional curve, and each probe site's relative mean and stretch.

    A site's true curve is the regional one stretched about its mean, so that L-CVs differ by as
    much as the real sites' do beyond sampling error.
    """
    sites, settings = region.sites, region.simulation
    excess = max(region.observed[0] ** 2 - (region.expected[:, 0] ** 2).sum(), 0)
    spread = np.log1p(excess / region.t**2) ** 0.5
    parent = quantile(name, region.fit(name), SCORE_NODES)
    batches = simulate(sites, parent, region.dependence, settings.count, settings.seed)
    parts = [_stretched(batch, sites.weights, spread, probes, rng) for batch in batches]
    ratios, means, stretches = (np.hstack(part) for part in zip(*parts, strict=True))
    observed = np.array([[region.t], [region.t3], [region.t4]])
    truths = 2 * observed - ratios
    truths[0] = region.t**2 / ratios[0]  # the errors of a spread, like a mean's, are relative
    return fit_curve(name, *truths.clip(-_FIT_LIMIT, _FIT_LIMIT)), 1 / means, stretches


def _bounded(estimate: np.ndarray, truths: np.ndarray, level: float) -> np.ndarray:
    """Estimate, lower bound, upper bound and RMSE, from `truths` (simulations, levels)."""
    low, high = np.quantile(truths, [(1 - level) / 2, (1 + level) / 2], axis=0)
    rmse = np.sqrt(((truths - estimate) ** 2).mean(axis=0))
    return np.array([estimate, np.minimum(low, estimate), np.maximum(high, estimate), rmse])


def region_quantiles(
    region: Region, name: str, probabilities: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`_bounded` for the growth curve (4, probabilities); the same for each kind of site, last,
    as multiples of a site's mean; and each site's kind.
    """
    sites, fit = region.sites, region.fit(name)
    rng = np.random.default_rng(region.simulation.seed)
    # Sites with as many wet and rainless years share their relative errors.
    kind = np.unique(sites.n + 1j * sites.zero_share, return_inverse=True)[1]
    probes = np.concatenate([rows[:_PROBES] for rows in rows_by_code(kind, kind >= 0).values()])
    fits, means, stretches = _possible_truths(region, name, probes, rng)
    growth = _with_zeros(name, fit, np.zeros(()), probabilities)
    growths = _with_zeros(name, fits, np.zeros(fits.shape[1]), probabilities)
    relative = []
    for alike in rows_by_code(kind[probes], probes >= 0).values():
        probe, mean, stretch = probes[alike[0]], means[alike, :, None], stretches[alike, :, None]
        share, estimate, curves = sites.zero_share[probe], growth, growths
        if share > 0:
            wet = sites.n[probe]
            shares = rng.beta(wet * share / (1 - share) + 0.5, wet + 0.5, fits.shape[1])  # Jeffreys
            estimate = _with_zeros(name, fit, np.array(share), probabilities)
            curves = _with_zeros(name, fits, shares, probabilities)
        truths = mean * np.maximum(1 + stretch * (curves - 1), 0) * (curves > 0)
        relative.append(_bounded(estimate, np.vstack(truths), level))
    return _bounded(growth, growths, level), np.stack(relative, axis=-1), kind


def wet_probability(name: str, fit: np.ndarray, growth: np.ndarray) -> np.ndarray:
    """The distribution function of a growth curve, by reading its quantiles backwards."""
    return special.ndtr(np.interp(growth, quantile(name, fit, SCORE_NODES), SCORE_NODES))
