"""Homogeneous regions with the record lengths, and the dependence, of a real one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gridrought.cube.loading import OnDisk, working_array
from gridrought.kernels import tiles
from gridrought.kernels.lmoments import sample_lmoments
from gridrought.kernels.regions import normal_draws, to_records
from gridrought.kernels.simd import LANES
from gridrought.regional.dependence import Dependence
from gridrought.regional.sites import Sites, site_blocks

_BLOCK_VALUES = 1 << 17  # drawn at once, to stay in cache
_CHUNK_SAMPLES = 1 << 14  # sites times simulations that are handed back at once
_FEWEST_ROWS = 32  # of loadings in one matrix product


@dataclass(frozen=True)
class SimulatedRegions:
    """`count` simulated regions. Their `moments` (sites, 4, simulations) may be on disk."""

    moments: np.ndarray | OnDisk
    count: int

    def __iter__(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Some of the sites, with their sample l1, t, t3 and t4 as (4, sites, simulations)."""
        for rows in site_blocks(self.moments.shape[0]):
            yield rows, self.moments[rows, :, : self.count].swapaxes(0, 1)


def _draws(generator: np.random.BitGenerator, *shape: int) -> np.ndarray:
    """Standard normal float32 of `shape` plus LANES, at a third of the cost of NumPy's."""
    bits = generator.random_raw(math.prod(shape) * LANES // 2).view(np.int32).reshape(-1, LANES)
    out = tiles.empty((*shape, LANES), np.float32)
    normal_draws(bits, out.reshape(bits.shape))
    return out


def _presence(sites: Sites, dependence: Dependence | None) -> np.ndarray:
    """Which years each site has. Among independent sites only their number matters."""
    if dependence is None or sites.ranks is None:
        return np.arange(_rounded(sites.n.max())) < sites.n[:, None]
    return sites.ranks.compress(sites.ranks.any(axis=0), axis=1) > 0


def _rounded(years: int) -> int:
    return -(-int(years) // 4) * 4  # fewer sorting networks to build


def simulate(
    sites: Sites, quantiles: np.ndarray, dependence: Dependence | None, count: int, seed: int
) -> Iterator[SimulatedRegions]:
    """Simulated regions, until there have been `count`. Each batch replaces the one before.

    Every site draws from the distribution that has `quantiles` at the kernel's SCORE_NODES.
    """
    generator, present = np.random.SFC64(seed), _presence(sites, dependence)
    order, row_values = np.argsort(sites.n, kind="stable"), present.shape[1] * LANES
    room = _CHUNK_SAMPLES // (len(sites) * LANES)
    if dependence is not None:
        room = min(room, _BLOCK_VALUES // (min(len(sites), _FEWEST_ROWS) * row_values))
    width = max(room, 1) * LANES
    moments = working_array((len(sites), 4, width), np.dtype(float))
    for done in range(0, count, width):
        groups = -(-min(width, count - done) // LANES)
        step = max(_BLOCK_VALUES // (groups * row_values), 1)
        if dependence is not None:
            shared = _draws(generator, dependence.loadings.shape[1], groups, present.shape[1])
        for start in range(0, len(sites), step):
            rows = order[start : start + step]
            years = present.shape[1] if dependence else _rounded(sites.n[rows[-1]])
            scores = _draws(generator, len(rows), groups, years)
            if dependence is not None:
                blend = dependence.loadings[rows] @ shared.reshape(len(shared), -1)
                scores *= np.float32(dependence.own)
                scores += blend.reshape(scores.shape)
            records = tiles.empty(scores.shape)
            to_records(scores, present[rows], quantiles, records)
            found = sample_lmoments(records.reshape(-1, years, LANES), 0, years, -np.inf, 4)
            found[1] /= found[0]
            moments[rows, :, : groups * LANES] = found.reshape(4, len(rows), -1).swapaxes(0, 1)
        yield SimulatedRegions(moments, min(width, count - done))
