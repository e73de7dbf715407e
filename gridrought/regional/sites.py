"""Sites as the regional methods see them: sample L-moments, and the totals behind them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.indices.definition import parameter
from gridrought.indices.seasons import Sample
from gridrought.kernels.lmoments import sample_lmoments
from gridrought.kernels.status import Status

RATIOS = ("t", "t3", "t4", "t5")
_BLOCK_SITES = 4096
MOMENT_OUTPUTS = {
    name: parameter(meaning)
    for name, meaning in {
        "site_mean": "Mean of the wet totals",
        "t": "L-CV",
        "t3": "L-skewness",
        "t4": "L-kurtosis",
        "t5": "Fifth L-moment ratio",
        "zero_share": "Share of zero totals",
    }.items()
} | {"n_years": Output({}, np.int32, 0, {"long_name": "Wet totals in the fit", "units": "1"})}


def site_moments(sample: Sample, values: np.ndarray) -> Tiles:
    """MOMENT_OUTPUTS and `status` for each group of `values`. Zeros are counted, not fitted."""
    status, zero_share = sample.screen(values, 0.0)
    mean, l2, *ratios = sample_lmoments(values, sample.first, sample.last, 0.0, 5)
    usable = np.where(status == Status.OK, 1.0, np.nan)
    with np.errstate(invalid="ignore"):
        found = {name: one * usable for name, one in zip(RATIOS, [l2 / mean, *ratios], strict=True)}
    is_wet = values[:, sample.first : sample.last] > 0
    # In bytes, if they can hold it, this is several times as fast.
    n_years = is_wet.view(np.uint8).sum(axis=1, dtype=np.min_scalar_type(is_wet.shape[1]))
    counts = {"zero_share": zero_share, "n_years": n_years.astype(np.int32), "status": status}
    return found | counts | {"site_mean": mean * usable}


def site_blocks(count: int) -> Iterator[slice]:
    """So many sites at a time that what is worked out for them takes little memory."""
    return (slice(first, first + _BLOCK_SITES) for first in range(0, count, _BLOCK_SITES))


def _wet_ranks(totals: xr.Variable) -> np.ndarray:
    """As (sites, years), from totals with the years last. They may be on disk."""
    totals = totals if totals.ndim > 1 else totals.set_dims(("site", *totals.dims))
    ranks = np.empty(totals.shape, np.min_scalar_type(totals.shape[-1]))
    step = max(4 * _BLOCK_SITES // math.prod(totals.shape[1:-1]), 1)
    for first in range(0, len(ranks), step):
        values = totals[first : first + step].values
        order = np.argsort(np.where(values > 0, values, np.inf), kind="stable")
        np.put_along_axis(ranks[first : first + step], order, np.arange(order.shape[-1]) + 1, -1)
        ranks[first : first + step] *= values > 0
    return ranks.reshape(-1, ranks.shape[-1])


@dataclass(frozen=True)
class Sites:
    """Flat arrays with a row for each site.

    `ranks` (sites, years) count a site's wet totals from 1 for the least, and are 0 in its other
    years. A table of L-moments has none.
    """

    n: np.ndarray
    mean: np.ndarray
    ratios: np.ndarray
    zero_share: np.ndarray
    ranks: np.ndarray | None

    @classmethod
    def of(cls, described: xr.Dataset, dims: tuple[Any, ...]) -> "Sites":
        """From MOMENT_OUTPUTS and perhaps `totals`, with cells along `dims`."""
        flat = {n: described.variables[n].transpose(*dims).values.ravel() for n in MOMENT_OUTPUTS}
        totals = described.variables.get("totals")
        ranks = None if totals is None else _wet_ranks(totals.transpose(*dims, ...))
        return cls.of_moments(flat, ranks)

    @classmethod
    def of_moments(cls, flat: Tiles, ranks: np.ndarray | None = None) -> "Sites":
        ratios = np.stack([flat[name] for name in RATIOS], axis=1)
        return cls(flat["n_years"], flat["site_mean"], ratios, flat["zero_share"], ranks)

    def __len__(self) -> int:
        return len(self.n)

    def __getitem__(self, rows: np.ndarray) -> "Sites":
        ranks = None if self.ranks is None else self.ranks[rows]
        return Sites(self.n[rows], self.mean[rows], self.ratios[rows], self.zero_share[rows], ranks)

    @property
    def usable(self) -> np.ndarray:
        return np.isfinite(self.ratios[:, :3]).all(axis=1)

    @property
    def weights(self) -> np.ndarray:
        return self.n / self.n.sum()

    @property
    def average(self) -> np.ndarray:
        """The regional RATIOS: their means, weighted by record length."""
        return self.weights @ self.ratios
