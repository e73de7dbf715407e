"""Series as departures from their seasons' means and trends, which are those of the training."""

import numpy as np
import numpy.typing as npt

from gridrought.forecasting.settings import Settings
from gridrought.kernels import lagging, lines, tiles
from gridrought.kernels.simd import LANES
from gridrought.records.periods import MIN_YEARS
from gridrought.records.steps import Steps

LARGEST_ANOMALY = 5.0  # one storm in a dry month would otherwise rule a fit


def ratio_or_zero(above: npt.ArrayLike, below: npt.ArrayLike) -> np.ndarray:
    """Zero where there is nothing to divide by."""
    return np.divide(above, np.where(np.greater(below, 0), below, np.inf))


class Scaler:
    """Fits each series' statistics up to step `cut` once, at the first call for its name."""

    def __init__(self, settings: Settings, steps: Steps, cut: int) -> None:
        self.stop, self.is_minmax = cut + 1, settings.scaling == "minmax"
        # What is learned is the departure from a trend, so features must not bring it in again.
        self.removes_trend = settings.follow_trend and settings.target == "unknown"
        self.per_year, self.season = steps.per_year, steps.season.astype(np.intp)
        self.year = (steps.year - steps.year[0]).astype(np.intp)
        self.time = self.year + self.season / self.per_year
        self._learned: dict[tuple[str, str], np.ndarray] = {}

    def lines(self, values: np.ndarray, *, sloping: bool) -> np.ndarray:
        """Each season's statistics, as `kernels.lines` lays them out."""
        out = tiles.empty((len(values), lines.FIELDS, self.per_year, LANES))
        years_for_slope = MIN_YEARS if sloping else 0
        lines.fit_lines(values, self.season, self.time[: self.stop], years_for_slope, out)
        return out

    def standard(
        self, values: np.ndarray, fitted: np.ndarray, out: np.ndarray | None = None
    ) -> np.ndarray:
        """In standard deviations from the `fitted` lines."""
        out = tiles.empty(values.shape) if out is None else out
        lines.departures(values, self.season, self.time, fitted, LARGEST_ANOMALY, out)
        return out

    def _limits(self, values: np.ndarray) -> np.ndarray:
        known = values[:, : self.stop]
        return np.stack([np.fmin.reduce(known, axis=1), np.fmax.reduce(known, axis=1)])

    def anomaly(self, name: str, values: np.ndarray, is_rain: bool) -> np.ndarray:
        """In standard deviations of the season. Rain is first its square root, for less skew."""
        if is_rain:
            if (name, "limits") not in self._learned:
                self._learned[name, "limits"] = self._limits(values)
            amounts, values = values, tiles.empty(values.shape)
            lagging.root_of_amounts(amounts, *self._learned[name, "limits"], values)
        if (name, "seasons") not in self._learned:
            self._learned[name, "seasons"] = self.lines(values, sloping=self.removes_trend)
        return self.standard(values, self._learned[name, "seasons"])

    def scaled(
        self, name: str, values: np.ndarray, is_standard: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values on the common scale, and their mean there, which stands in for a gap."""
        fill = np.zeros((len(values), LANES))
        if is_standard and not self.is_minmax:
            return values, fill
        out, no_season = tiles.empty(values.shape), np.zeros_like(self.season)
        if (name, "scale") not in self._learned:
            level = np.empty((len(values), lines.FIELDS, 1, LANES))
            lines.fit_lines(values, no_season, self.time[: self.stop], 0, level)
            if self.is_minmax:
                (lowest, highest), own = self._limits(values), level[:, :, 0]
                own[:, lines.START] = lowest - own[:, lines.MEAN]
                own[:, lines.INVERSE] = ratio_or_zero(own[:, lines.INVERSE] > 0, highest - lowest)
            self._learned[name, "scale"] = level
        level = self._learned[name, "scale"]
        lines.departures(values, no_season, self.time, level, np.inf, out)
        if self.is_minmax:
            fill = np.nan_to_num(-level[:, lines.START, 0] * level[:, lines.INVERSE, 0])
        return out, fill
