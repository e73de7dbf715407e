"""How often two conditions hold at once, and how often they would in mismatched years."""

import numpy as np

from gridrought.kernels.compile import kernel
from gridrought.kernels.simd import LANES, double, load, maximum, single, splat, store, where
from gridrought.kernels.tiles import aligned

TOTALS = ("n_valid", "n_dry", "n_hot", "n_both", "expected", "variance")


@kernel
def coincide(dry: np.ndarray, hot: np.ndarray, slots: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (TOTALS, tiles, LANES). A condition holds where its value is above zero.

    `slots` (seasons, years) has each step's row, or -1. Chance is reckoned within each season. The
    variance is that of the count beyond chance, over circular shifts of one series' years.
    """
    seasons, years = slots.shape
    a, b = aligned((years, LANES), np.float32), aligned((2 * years, LANES), np.float32)
    by_shift = aligned((years, LANES), np.float64)
    for tile in range(len(dry)):
        n_valid = n_dry = n_hot = n_both = expected = variance = splat(0)
        by_shift[:] = 0
        for season in range(seasons):
            n = of_dry = of_hot = splat(0)
            for year in range(years):
                row = slots[season, year]
                x, y = (
                    (load(dry, tile, row), load(hot, tile, row))
                    if row >= 0
                    else (splat(np.nan), splat(np.nan))
                )
                is_known = (x == x) & (y == y)
                x, y = where(is_known & (x > 0), 1, 0), where(is_known & (y > 0), 1, 0)
                n, of_dry, of_hot = n + where(is_known, 1, 0), of_dry + x, of_hot + y
                n_both += x * y
                store(where(is_known, x, np.nan), a, year)
                store(y, b, year)
            n_valid, n_dry, n_hot = n_valid + n, n_dry + of_dry, n_hot + of_hot
            expected += of_dry * of_hot / maximum(n, 1)
            usual_dry, usual_hot = single(of_dry / n), single(of_hot / n)
            for year in range(years):
                p = load(a, year)
                q = where(p == p, load(b, year) - usual_hot, 0)
                store(where(p == p, p - usual_dry, 0), a, year)
                store(q, b, year)
                store(q, b, year + years)
            for shift in range(1, years):
                own = later = single(0)  # two sums, so that neither waits for the other
                for year in range(years):
                    own, later = later, own + load(a, year) * load(b, year + shift)
                store(load(by_shift, shift) + double(own + later), by_shift, shift)
        mean = splat(0)
        for shift in range(1, years):
            mean += load(by_shift, shift) / (years - 1)
        for shift in range(1, years):
            variance += (
                (load(by_shift, shift) - mean) * (load(by_shift, shift) - mean) / (years - 2)
            )
        for place, total in enumerate((n_valid, n_dry, n_hot, n_both, expected, variance)):
            store(total, out, place, tile)
