"""Learners that take one cell at a time: SVR, forests and any other regressor."""

import contextlib
import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gridrought.cube.bridge import Tiles
from gridrought.cube.threads import in_threads
from gridrought.forecasting.features import Task
from gridrought.forecasting.learners import Candidate, Fitted, Learner
from gridrought.kernels import tiles
from gridrought.kernels.simd import LANES
from gridrought.learning.forest import ForestRows, ForestSettings
from gridrought.learning.radial import KernelTable, SVRSettings, gamma_for, radial_values

# From the targets of a cell's first rows (NaN where unusable), queries, and the numbers of some
# candidates, to each one's predictions.
FitPredict: TypeAlias = Callable[[np.ndarray, np.ndarray, Sequence[int]], np.ndarray]


def each_cell(task: Task, work: Callable[[int, np.ndarray, np.ndarray], None]) -> None:
    """Call `work(cell, x, y)` for the cells that have anything to learn from."""
    x, y = tiles.to_series(task.x), tiles.to_series(task.y)
    cells = np.flatnonzero(~np.isnan(y).all(axis=(1, 2))).tolist()
    # A small cube is one batch, which the bridge leaves on one thread.
    in_threads(lambda cell: work(cell, x[cell], y[cell]), cells)


def usable_rows(y: np.ndarray, stop: int) -> np.ndarray:
    return np.flatnonzero(~np.isnan(y[:stop]))


@dataclass(frozen=True)
class PerCell(Learner):
    """Fitted when it is asked to predict, from the training rows and with a fixed seed."""

    @abstractmethod
    def fit_predict_for(self, x: np.ndarray) -> FitPredict:
        """For a cell's features. It keeps what folds, leads and candidates can share."""

    def validate(self, task: Task, edges: np.ndarray) -> np.ndarray:
        shape = (len(task.x) * LANES, len(task.leads), len(self.candidates), edges[-1] - edges[0])
        out, stops, every = np.full(shape, np.nan), task.stops(edges[:-1]), range(shape[2])
        fits = [
            (int(stop), lead, *edges[fold : fold + 2].tolist())
            for (lead, fold), stop in np.ndenumerate(stops)
        ]
        most, origin = int(stops.max()), int(edges[0])

        def work(cell: int, x: np.ndarray, y: np.ndarray) -> None:
            fit_predict = self.fit_predict_for(x[:most])
            for stop, lead, first, last in fits:
                if last > first and len(usable_rows(y[lead], stop)) >= task.needed:
                    found = fit_predict(y[lead, :stop], x[first:last], every)
                    out[cell, lead, :, first - origin : last - origin] = found

        each_cell(task, work)
        return tiles.from_series(out)

    def predict(self, task: Task, cut: int, fitted: Tiles, queries: np.ndarray) -> np.ndarray:
        weights, queries = tiles.to_series(fitted["weights"]), tiles.to_series(queries)
        out, stops = np.zeros((*weights.shape[:2], queries.shape[1])), task.stops(cut)

        def work(cell: int, x: np.ndarray, y: np.ndarray) -> None:
            fit_predict = self.fit_predict_for(x[: stops.max()])
            for lead, stop in enumerate(stops):
                if chosen := np.flatnonzero(weights[cell, lead]).tolist():
                    found = fit_predict(y[lead, :stop], queries[cell], chosen)
                    out[cell, lead] = (found * weights[cell, lead, chosen, None]).sum(axis=0)

        each_cell(task, work)
        return tiles.from_series(out)


@dataclass(frozen=True)
class Regressor(PerCell):
    model: Any

    def fit_predict_for(self, x: np.ndarray) -> FitPredict:
        return functools.partial(self._fit_predict, x)

    def _fit_predict(
        self, x: np.ndarray, y: np.ndarray, queries: np.ndarray, chosen: Sequence[int]
    ) -> np.ndarray:
        from sklearn import config_context

        out, rows = np.full((len(chosen), len(queries)), np.nan), usable_rows(y, len(y))
        for found, number in zip(out, chosen, strict=True):
            # The settings worked on trial data at the call, so a fault is this cell's.
            unchecked = config_context(assume_finite=True, skip_parameter_validation=True)
            with contextlib.suppress(ValueError, ArithmeticError), unchecked:
                model = self.fit_rows(self.candidates[number], x[rows], y[rows])
                found[:] = np.ravel(model.predict(queries))
        return out

    def fit_rows(self, candidate: Candidate, x: np.ndarray, y: np.ndarray) -> Fitted:
        from sklearn.base import clone

        return clone(self.model).set_params(**candidate).fit(x, y)


@dataclass(frozen=True)
class Forest(PerCell):
    """One sort of a cell's features serves every fold, lead, candidate and tree."""

    settings: list[ForestSettings]
    seed: int

    def fit_predict_for(self, x: np.ndarray) -> FitPredict:
        rows = ForestRows(x, self.seed)

        def fit_predict(y: np.ndarray, queries: np.ndarray, chosen: Sequence[int]) -> np.ndarray:
            return rows.predict(y, queries, [self.settings[number] for number in chosen])

        return fit_predict

    def fit_rows(self, candidate: Candidate, x: np.ndarray, y: np.ndarray) -> Fitted:
        return ForestRows(x, self.seed).fit(y, ForestSettings(**candidate))


@dataclass(frozen=True)
class SupportVectors(PerCell):
    """A cell has a table of the kernel for each gamma, which its fits share.

    `gamma="scale"` follows from a fit's own rows, as in scikit-learn. With `scales_by_all` it
    follows from all the features known by then, as it did for the weights in files of format 1.
    """

    settings: list[SVRSettings]
    scales_by_all: bool

    @functools.cached_property
    def gammas(self) -> list[float | str]:
        return list(dict.fromkeys(own.gamma for own in self.settings))

    def _solver(self, x: np.ndarray) -> Callable[..., Iterator[tuple[Any, ...]]]:
        """A function of targets and candidates. It yields, for each of their gammas: its place in
        `gammas`, its value, which of the candidates have it, and their weights and intercepts.
        """
        tables = [KernelTable(x, share=1 / len(self.gammas)) for _ in self.gammas]

        def solve(y: np.ndarray, chosen: Sequence[int]) -> Iterator[tuple[Any, ...]]:
            for place, gamma in enumerate(self.gammas):
                if own := [n for n, c in enumerate(chosen) if self.settings[c].gamma == gamma]:
                    value = gamma_for(gamma, x, y)
                    settings = [self.settings[chosen[n]] for n in own]
                    yield place, value, own, *tables[place].solve(y, value, settings)

        return solve

    def fit_predict_for(self, x: np.ndarray) -> FitPredict:
        solve = self._solver(x)

        def fit_predict(y: np.ndarray, queries: np.ndarray, chosen: Sequence[int]) -> np.ndarray:
            out = np.empty((len(chosen), len(queries)))
            for _, gamma, own, weights, intercepts in solve(y, chosen):
                out[own] = radial_values(queries, x, gamma, weights) + intercepts[:, None]
            return out

        return fit_predict

    def state_size(self, cut: int) -> int:
        return len(self.gammas) * (cut + 1)

    def fit(self, task: Task, cut: int, weights: np.ndarray) -> np.ndarray:
        """For each gamma, the weight of every training row, and then the intercept."""
        weights, stops = tiles.to_series(weights), task.stops(cut).tolist()
        out = np.zeros((*weights.shape[:2], len(self.gammas), cut + 1))

        def work(cell: int, x: np.ndarray, y: np.ndarray) -> None:
            solve = self._solver(x[:cut])
            for lead, stop in enumerate(stops):
                chosen = np.flatnonzero(weights[cell, lead])
                for place, _, own, of_rows, intercepts in solve(y[lead, :stop], chosen):
                    shares = weights[cell, lead, chosen[own]]
                    out[cell, lead, place, :stop] = (shares[:, None] * of_rows).sum(axis=0)
                    out[cell, lead, place, cut] = (shares * intercepts).sum()

        each_cell(task, work)
        return tiles.from_series(out.reshape(*weights.shape[:2], -1))

    def predict(self, task: Task, cut: int, fitted: Tiles, queries: np.ndarray) -> np.ndarray:
        queries, state = tiles.to_series(queries), tiles.to_series(fitted["state"])
        state = state.reshape(*state.shape[:2], len(self.gammas), cut + 1)
        out, stops = np.zeros((*state.shape[:2], queries.shape[1])), task.stops(cut).tolist()

        def work(cell: int, x: np.ndarray, y: np.ndarray) -> None:
            for lead, stop in enumerate(stops):
                seen = np.zeros(cut + 1) if self.scales_by_all else y[lead, :stop]
                for gamma, own in zip(self.gammas, state[cell, lead], strict=True):
                    if own.any():
                        value = gamma_for(gamma, x, seen)
                        sums = radial_values(queries[cell], x[:cut], value, own[None, :cut])
                        out[cell, lead] += sums[0] + own[cut]

        each_cell(task, work)
        return tiles.from_series(out)

    def fit_rows(self, candidate: Candidate, x: np.ndarray, y: np.ndarray) -> Fitted:
        return SVRSettings(**candidate).fit(x, y)
