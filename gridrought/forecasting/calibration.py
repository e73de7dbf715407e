"""What seasonal models say of the unknown months, as far as their hindcasts bear it out.

Ensemble means and observations become standard anomalies of their calendar month, which removes
bias and drift. A month's expected anomaly is then the model's times their correlation.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.cube.grid import find_lat_lon, grid_of
from gridrought.cube.tally import gather
from gridrought.forecasting.anomalies import LARGEST_ANOMALY, Scaler, ratio_or_zero
from gridrought.forecasting.inputs import OWN, Timeline
from gridrought.forecasting.neighbours import sum_around
from gridrought.forecasting.runs import run_keys
from gridrought.kernels import hindcasts, lines, tiles
from gridrought.kernels.simd import LANES
from gridrought.records.periods import MIN_YEARS

SKILL_DIMS: tuple[str, str] = ("run", "start_month")
CORRELATION, SAMPLE_SIZE = "run_correlation", "run_sample_size"
_BY_CHANCE = 1.5  # times the squared correlation, or scatter among months, that chance gives


def _correlation(pairs: Iterable[Sequence[np.ndarray]], count: int, ahead: int = 0) -> np.ndarray:
    """Of standard anomalies, over all the `pairs` of `count` tiles. It is at least 0."""
    sums = np.zeros((count, 2, 1, LANES))
    for one, other in pairs:
        hindcasts.sum_products(one, other, ahead, np.zeros(one.shape[1], np.intp), sums)
    return ratio_or_zero(sums[:, 0, 0], sums[:, 1, 0]).clip(0, 1)


def _shrunk(found: np.ndarray, size: np.ndarray, profile: np.ndarray) -> np.ndarray:
    """Correlations (runs, start months), less what chance would give with these sample sizes.

    All months share one multiple of `profile`. Each departs from that, with the months beside it,
    only as far as they differ beyond chance (James-Stein).
    """

    def with_adjacent(values: np.ndarray, middle: int = 2) -> np.ndarray:
        return middle * values + np.roll(values, 1, axis=2) + np.roll(values, -1, axis=2)

    def total(values: np.ndarray) -> np.ndarray:
        return values.sum(axis=2, keepdims=True)

    whole = total(size * profile**2)
    multiple = ratio_or_zero(total(found * size * profile), whole)
    common, evidence = multiple * profile, whole * multiple**2
    share = ratio_or_zero(size > 0, with_adjacent(size))
    departure = with_adjacent((found - common) * size) * share
    scatter, noise = total(departure**2), total(with_adjacent(size, 4) * share**2)
    departure *= ratio_or_zero(np.maximum(scatter - _BY_CHANCE * noise, 0), scatter)
    common *= ratio_or_zero(np.maximum(evidence - _BY_CHANCE, 0), evidence)
    return (common + departure).clip(0, hindcasts.MOST_EXPLAINED)


def _far_from_hindcasts(sums: np.ndarray, is_whole: bool) -> str | None:  # noqa: ARG001
    known, far = sums
    if far <= 0.5 * known:
        return None
    return (
        f"{far / known:.0%} of the ensemble's values lie over {LARGEST_ANOMALY:g} standard "
        "deviations from its hindcasts. Check that both are of one model and version, in the "
        "units that they state."
    )


class Hindcasts:
    """The runs of one batch beside the observations, both of `past` up to the end of `scaler`.

    Here a run is one source at one lead.
    """

    def __init__(self, timeline: Timeline, scaler: Scaler, past: Tiles) -> None:
        assert timeline.runs is not None
        self.runs = [(source, n) for source, leads in timeline.runs.leads.items() for n in leads]
        self.delay, self.scaler, self.past = timeline.runs.delay, scaler, past
        self.observed = scaler.anomaly(OWN, past[OWN], timeline.is_rain)
        self.observed[:, scaler.stop :] = np.nan
        self.lines, self.anomalies = {}, {}
        for run in self.runs:
            means = self._paired(run, variance=False)
            fitted = self.lines[run] = scaler.lines(means, sloping=scaler.removes_trend)
            np.copyto(fitted[:, lines.MEAN], np.nan, where=fitted[:, lines.COUNT] < MIN_YEARS)
            self.anomalies[run] = scaler.standard(means, fitted)

    def _paired(self, run: tuple[str, int], variance: bool) -> np.ndarray:
        """The members' mean or variance, for the starts whose outcome is known."""
        means, variances = (self.past[key] for key in run_keys(*run))
        out = tiles.empty(means.shape)
        hindcasts.where_paired(variances if variance else means, self.observed, run[1] - 1, out)
        return out

    def _predictability(self, run: tuple[str, int]) -> np.ndarray:
        """By start month, the correlation of the ensemble mean with one of its own members."""
        noise = self.scaler.lines(self._paired(run, variance=True), sloping=False)[:, lines.MEAN]
        signal = self.lines[run][:, lines.DEVIATION]
        return ratio_or_zero(signal, np.sqrt(signal**2 + np.fmax(noise, 0)))

    def evidence(self) -> Tiles:
        """Sums of products and their numbers (runs, months), and each year's excess of them."""
        month, year, count = self.scaler.season, self.scaler.year, len(self.observed)
        sums = np.zeros((len(self.runs), count, 2, 12, LANES))
        yearly = np.zeros((count, year[-1] + 1, LANES))
        for own, ((_, lead), anomaly) in zip(sums, self.anomalies.items(), strict=True):
            pair = anomaly, self.observed, lead - 1, month
            hindcasts.sum_products(*pair, own)
            hindcasts.add_excess(*pair, year, ratio_or_zero(own[:, 0], own[:, 1]), yearly)
        by_run = sums.swapaxes(0, 1)
        return {"sums": by_run[:, :, 0], "sizes": by_run[:, :, 1], "yearly": yearly}

    def _months(self, now: Tiles, skill: Tiles, leads: list[int]) -> np.ndarray:
        """For each of `leads`, what `hindcasts.expect_month` makes of the runs in `now`."""
        found, size, (count, steps, _) = skill[CORRELATION], skill[SAMPLE_SIZE], self.observed.shape
        # More rain can only mean wetter. Which way temperature works is the data's to say.
        is_heat = np.array([source.endswith(" tas") for source, _ in self.runs])[:, None]
        sign = np.where(((found * size).sum(axis=2) < 0) & is_heat, -1.0, 1.0)[:, :, None]
        profile = np.stack([self._predictability(run) for run in self.runs], axis=1)
        shrunk = _shrunk(sign * found, size, profile)
        for place in np.flatnonzero(is_heat):
            self.lines[self.runs[place]][:, lines.INVERSE] *= sign[:, place]
            self.anomalies[self.runs[place]] *= sign[:, place]
        out = tiles.empty((len(leads), count, steps, 2, LANES))
        for month, lead in zip(out, leads, strict=True):
            runs = {place: run for place, run in enumerate(self.runs) if run[1] == lead}
            anomalies = tiles.empty((len(runs), count, steps, LANES))
            between = np.ones((count, len(runs), len(runs), LANES))
            for i, run in enumerate(runs.values()):
                self.scaler.standard(now[run_keys(*run)[0]], self.lines[run], anomalies[i])
                for j, other in enumerate([*runs.values()][:i]):
                    pair = self.anomalies[run], self.anomalies[other]
                    between[:, i, j] = between[:, j, i] = _correlation([pair], count)
            newest = np.abs(anomalies[:, :, self.scaler.stop :])
            gather(
                _far_from_hindcasts, np.isfinite(newest).sum(), (newest >= LARGEST_ANOMALY).sum()
            )
            own = shrunk.take([*runs], axis=1)
            hindcasts.expect_month(anomalies, own, between, self.scaler.season, month)
        return out

    def expected(self, now: Tiles, skill: Tiles, windows: Sequence[range]) -> list[np.ndarray]:
        """For each window of months after an origin, what `hindcasts.expect_total` makes of the
        runs in `now`. `skill` holds what `pooled_skill` found.
        """
        leads, count = sorted({lead for _, lead in self.runs}), len(self.observed)
        following = [
            (self.anomalies[source, lead], self.anomalies[source, lead + 1])
            for source, lead in self.runs
            if (source, lead + 1) in self.anomalies
        ]
        autocorrelation = _correlation([(self.observed, self.observed)], count, ahead=1)
        persistence = np.stack([autocorrelation, _correlation(following, count)])
        deviation = self.scaler.lines(self.past[OWN], sloping=False)[:, lines.DEVIATION].copy()
        months, places = self._months(now, skill, leads), {n: i for i, n in enumerate(leads)}
        totals = [tiles.empty((3, *self.observed.shape)) for _ in windows]
        for out, ahead in zip(totals, windows, strict=True):
            place = np.array(
                [[places.get(n + d, -1) for n in ahead] for d in range(self.delay + 1)]
            )
            season = self.scaler.season
            hindcasts.expect_total(months, place, ahead[0], season, deviation, persistence, out)
        return totals


def evidence_outputs(timeline: Timeline, folds: int) -> dict[str, Output]:
    """What `Hindcasts.evidence` returns, for several folds."""
    assert timeline.runs is not None
    runs, years = sum(map(len, timeline.runs.leads.values())), np.ptp(timeline.steps.year) + 1
    by_month = Output({"fold": folds, **dict(zip(SKILL_DIMS, (runs, 12), strict=True))}, fill=0)
    return {
        "sums": by_month,
        "sizes": by_month,
        "yearly": Output({"fold": folds, "hindcast_year": int(years)}, fill=0),
    }


def pooled_skill(evidence: xr.Dataset, radius: int) -> dict[str, xr.DataArray]:
    """The correlations over the square of cells around each, and how many cases they are worth.

    Cells that share their weather are worth fewer, which shows in the scatter of their joint years.
    """
    is_grid = find_lat_lon(evidence) is not None and grid_of(evidence).kind != "points"
    dims = grid_of(evidence).dims if is_grid else ()
    sums, sizes, yearly = (sum_around(own, dims, radius) for own in evidence.values())
    alone = sum_around((evidence["yearly"] ** 2).sum("hindcast_year", skipna=False), dims, radius)
    shared = (yearly**2).sum("hindcast_year", skipna=False) / alone.clip(min=1e-9)
    return {CORRELATION: sums / sizes.clip(min=1), SAMPLE_SIZE: sizes / shared.clip(min=1)}
