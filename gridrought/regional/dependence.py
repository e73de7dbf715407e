"""How the sites of a region move together, in a form that is simulated in linear time.

A simulated year is a random blend of the observed years' normal scores, which has their sample
correlations, plus independent noise. The noise takes out what those correlations owe to chance.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gridrought.regional.sites import site_blocks

_SAMPLED_SITES = 200  # sites whose pairs stand for all
_MIN_OVERLAP = 6  # years


@dataclass(frozen=True)
class Dependence:
    """Normal scores are `loadings` (sites, factors) @ shared draws + `own` * each site's draws."""

    loadings: np.ndarray
    own: float
    correlation: float


def _normal_scores(ranks: np.ndarray) -> np.ndarray:
    """Of each site's wet totals; NaN in its other years."""
    scores = special.ndtri((ranks - 0.375) / (ranks.max(axis=1, keepdims=True) + 0.25))
    scores[ranks == 0] = np.nan
    return scores / np.sqrt(np.nanmean(scores**2, axis=1, keepdims=True))


def _correlations(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between the rows of `a` and `b` over shared years (0 if too few), and how many those are."""
    (x, in_a), (y, in_b) = ((np.nan_to_num(z), np.isfinite(z).astype(float)) for z in (a, b))
    overlap = in_a @ in_b.T
    with np.errstate(divide="ignore", invalid="ignore"):
        sum_x, sum_y = x @ in_b.T, in_a @ y.T
        spread = (x**2 @ in_b.T - sum_x**2 / overlap) * (in_a @ (y**2).T - sum_y**2 / overlap)
        r = (x @ y.T - sum_x * sum_y / overlap) / np.sqrt(spread)
    return np.where(overlap >= _MIN_OVERLAP, r, 0).clip(-1, 1), overlap


def _unbiased_square(r: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Olkin and Pratt's (1958) estimate of a squared correlation, to four terms of its series."""
    rest, term, series = 1 - r**2, 1.0, 1.0
    for j in range(1, 4):
        term = term * 2 * j * rest / (n + 2 * j - 2)
        series = series + term
    return 1 - (n - 3) / (n - 2) * rest * series


def _filled(scores: np.ndarray, donors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each gap drawn given the best correlated of the `donors` that has the year."""
    filled, rows = scores.copy(), np.flatnonzero(np.isnan(scores).any(axis=1))
    if not len(rows):
        return filled
    r, overlap = _correlations(scores[rows], donors)
    merit = r * overlap / (overlap + _MIN_OVERLAP)  # short overlaps are often high by chance
    for year in range(scores.shape[1]):
        gaps = np.flatnonzero(np.isnan(scores[rows, year]))
        has_year = np.isfinite(donors[:, year])
        best = np.where(has_year, merit[gaps], -np.inf).argmax(axis=1)
        link = r[gaps, best] * has_year[best]
        noise = np.sqrt(1 - link**2) * rng.standard_normal(len(gaps))
        filled[rows[gaps], year] = link * np.nan_to_num(donors[best, year]) + noise
    return filled


def estimate_dependence(ranks: np.ndarray, seed: int) -> Dependence | None:
    """From the `ranks` of `Sites`. None if no dependence shows."""
    rng = np.random.default_rng(seed)
    years = np.flatnonzero(ranks.any(axis=0))
    sampled = np.sort(rng.permutation(len(ranks))[:_SAMPLED_SITES])
    donors = _normal_scores(ranks[sampled][:, years])
    r, overlap = _correlations(donors, donors)
    pairs = np.triu(overlap >= _MIN_OVERLAP, 1)
    if not pairs.any():
        return None
    # Sample L-moments of two sites correlate about as the square of their totals' correlation.
    wanted = np.average(_unbiased_square(r[pairs], overlap[pairs]), weights=overlap[pairs])
    if wanted <= 0:
        return None
    loadings = np.empty((len(ranks), len(years)), np.float32)
    for rows in site_blocks(len(ranks)):
        scores = _filled(_normal_scores(ranks[rows, years]), donors, rng)
        scores -= scores.mean(axis=1, keepdims=True)
        loadings[rows] = scores / np.linalg.norm(scores, axis=1, keepdims=True)
    modelled = np.asarray(np.corrcoef(loadings[sampled]))
    implied = np.average(modelled[pairs] ** 2, weights=overlap[pairs])
    shared = float(np.sqrt(wanted / max(implied, wanted)))
    if len(loadings) < loadings.shape[1]:  # the same correlations from fewer factors
        loadings = np.array(np.linalg.qr(loadings.T, mode="r"), order="F").T
    loadings *= shared**0.5
    return Dependence(loadings, (1 - shared) ** 0.5, float(r[pairs].mean()))
