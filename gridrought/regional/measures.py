"""Discordancy, heterogeneity and goodness of fit of one region (Hosking and Wallis 1997, 3-5)."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special

from gridrought.kernels.regions import SCORE_NODES
from gridrought.regional.curves import CANDIDATES, fit_curve, kurtosis, quantile
from gridrought.regional.dependence import Dependence, estimate_dependence
from gridrought.regional.kappa import fit_kappa, kappa_kurtosis, logistic_kurtosis
from gridrought.regional.simulation import simulate
from gridrought.regional.sites import Sites

MIN_DISCORDANCY_SITES = 5
ACCEPTABLE_Z = 1.64
HOMOGENEOUS, HETEROGENEOUS = 1.0, 2.0  # H1 below the first, and from the second up
_NO_SPREAD = 1e-6


@dataclass(frozen=True)
class Simulation:
    count: int = 500
    seed: int = 0
    dependence: bool = True


def critical_discordancy(n_sites: int, level: float = 0.1) -> float:
    """The D that the most discordant of `n_sites` passes with a chance of about `level`."""
    if n_sites < MIN_DISCORDANCY_SITES:
        return np.nan
    f = special.fdtri(3, n_sites - 4, 1 - level / n_sites)
    return min((n_sites - 1) * f / (n_sites - 4 + 3 * f), 3.0 if level >= 0.1 else 4.0)


def discordancy(ratios: np.ndarray) -> np.ndarray:
    """D of each row of t, t3 and t4. NaN if they are too few or lie in one plane."""
    directions, sizes, _ = np.linalg.svd(ratios - ratios.mean(axis=0), full_matrices=False)
    if len(ratios) < MIN_DISCORDANCY_SITES or sizes[-1] < _NO_SPREAD:
        return np.full(len(ratios), np.nan)
    return len(ratios) / 3 * (directions**2).sum(axis=1)


def _dispersion(weights: np.ndarray, blocks: Iterable[tuple[slice, np.ndarray]]) -> np.ndarray:
    """V1, V2, V3 and the regional t4 of each simulation, from blocks like a batch's."""
    average = np.sum([weights[rows] @ moments[1:] for rows, moments in blocks], axis=0)
    sums = np.zeros_like(average)
    for rows, moments in blocks:
        a, b, c = (moments[1:] - average[:, None]) ** 2
        sums += [weights[rows] @ part for part in (a, np.sqrt(a + b), np.sqrt(b + c))]
    return np.array([np.sqrt(sums[0]), sums[1], sums[2], average[2]])


class Region:
    """Usable sites taken as one region. Each measure is worked out when first asked for."""

    def __init__(self, sites: Sites, simulation: Simulation) -> None:
        self.sites, self.simulation = sites, simulation
        self.t, self.t3, self.t4, self.t5 = map(float, sites.average)
        self.kappa = fit_kappa(1.0, self.t, self.t3, self.t4)
        moments = np.vstack([sites.mean, sites.ratios.T[:3]])[..., None]
        self.observed = _dispersion(sites.weights, [(slice(None), moments)])[:3, 0]

    @functools.cached_property
    def dependence(self) -> Dependence | None:
        if not self.simulation.dependence or self.sites.ranks is None:
            return None
        return estimate_dependence(self.sites.ranks, self.simulation.seed)

    def _simulate(self, dependence: Dependence | None, count: int) -> np.ndarray:
        """The mean and standard deviation of `_dispersion` among homogeneous regions."""
        parent = quantile("kappa", self.kappa, SCORE_NODES)
        batches = simulate(self.sites, parent, dependence, count, self.simulation.seed)
        weights = self.sites.weights
        found = np.hstack([_dispersion(weights, batch) for batch in batches])
        return np.array([found.mean(axis=1), found.std(axis=1, ddof=1)])

    @functools.cached_property
    def expected(self) -> np.ndarray:
        return self._simulate(self.dependence, self.simulation.count)

    def _heterogeneity(self, expected: np.ndarray) -> np.ndarray:
        mean, spread = expected[:, :3]
        return (self.observed - mean) / np.where(spread > _NO_SPREAD, spread, np.nan)

    @property
    def heterogeneity(self) -> np.ndarray:
        """H1, H2 and H3."""
        return self._heterogeneity(self.expected)

    @functools.cached_property
    def independent_heterogeneity(self) -> np.ndarray:
        if self.dependence is None:
            return self.heterogeneity
        return self._heterogeneity(self._simulate(None, self.simulation.count))

    def rough_heterogeneity(self) -> float:
        """H1 from 64 simulations, which is good to about a tenth of its size."""
        return float(self._heterogeneity(self._simulate(self.dependence, 64))[0])

    @functools.cached_property
    def discordancy(self) -> np.ndarray:
        return discordancy(self.sites.ratios[:, :3])

    @functools.cached_property
    def fits(self) -> dict[str, np.ndarray]:
        fits = {name: fit_curve(name, self.t, self.t3, self.t4) for name in CANDIDATES}
        return fits | {"kappa": self.kappa}

    def fit(self, name: str) -> np.ndarray:
        return self.fits[name] if name in self.fits else fit_curve(name, self.t, self.t3, self.t4)

    @functools.cached_property
    def tau4(self) -> np.ndarray:
        return np.array([kurtosis(name, self.fits[name][2]) for name in CANDIDATES])

    @property
    def z(self) -> np.ndarray:
        """Z of each of the CANDIDATES."""
        mean, spread = self.expected[:, 3]
        # Against the parent's own kurtosis, which after a fallback is not the region's.
        bias = mean - kappa_kurtosis(self.kappa)
        return (self.tau4 - self.t4 + bias) / spread

    @property
    def best(self) -> str:
        return CANDIDATES[np.nan_to_num(abs(self.z), nan=np.inf).argmin()]

    @property
    def verdict(self) -> str:
        h1 = self.heterogeneity[0]
        if np.isnan(h1):
            return "not tested"
        if h1 < HOMOGENEOUS:
            return "acceptably homogeneous"
        return "possibly heterogeneous" if h1 < HETEROGENEOUS else "definitely heterogeneous"

    @property
    def notes(self) -> list[str]:
        """Why a measure is missing, or should be read with care."""
        count, notes = len(self.sites), []
        if count < MIN_DISCORDANCY_SITES:
            notes.append(f"Discordancy needs {MIN_DISCORDANCY_SITES} sites and has {count}.")
        elif np.isnan(self.discordancy[0]):
            notes.append("Discordancy is undefined: the sites' ratios repeat or lie in one plane.")
        if count < 2:
            notes.append("Heterogeneity needs 2 sites and has 1.")
        elif np.isnan(self.heterogeneity[0]):
            notes.append("Heterogeneity is undefined: all sites rank their years alike.")
        if self.t4 >= logistic_kurtosis(self.t3):
            notes.append("No kappa has so high an L-kurtosis, so the logistic was simulated.")
        elif abs(kappa_kurtosis(self.kappa) - self.t4) > 1e-3:
            notes.append("No kappa has so low an L-kurtosis, so the nearest was simulated.")
        if not (abs(self.z) <= ACCEPTABLE_Z).any():
            notes.append(f"No distribution has |Z| up to {ACCEPTABLE_Z}; consider the kappa.")
        return notes
