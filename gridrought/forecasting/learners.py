"""What a learner must do, and those that run for a whole tile at once."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from gridrought.cube.bridge import Tiles
from gridrought.forecasting.features import Task
from gridrought.kernels import regression, tiles
from gridrought.kernels.simd import LANES

Candidate = dict[str, Any]  # one choice of a model's settings


class Fitted(Protocol):
    def predict(self, x: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Learner(ABC):
    """A kind of model with its `candidates`, each a dict of settings.

    `weights` are (leads, candidates), and `cut` is the last step to learn from.
    """

    name: str
    candidates: list[Candidate]

    @abstractmethod
    def validate(self, task: Task, edges: np.ndarray) -> np.ndarray:
        """(leads, candidates, origins): between two edges, as known at the first."""

    def state_size(self, cut: int) -> int:
        """How many numbers `fit` returns for a cell and lead."""
        return 0

    def fit(self, task: Task, cut: int, weights: np.ndarray) -> np.ndarray:
        """(leads, state). A learner without a state works from `task` each time."""
        return np.empty((*task.y.shape[:2], 0, LANES))

    @abstractmethod
    def predict(self, task: Task, cut: int, fitted: Tiles, queries: np.ndarray) -> np.ndarray:
        """The weighted sum (leads, queries), given `weights` and `state`."""

    @abstractmethod
    def fit_rows(self, candidate: Candidate, x: np.ndarray, y: np.ndarray) -> Fitted:
        """The same model on plain rows, such as those of a whole zone."""


@dataclass(frozen=True)
class Linear(Learner):
    """Least squares on the first `terms` of `pairs`, with the penalty `alpha`."""

    pairs: np.ndarray

    def _column(self, name: str, dtype: type) -> np.ndarray:
        return np.array([candidate[name] for candidate in self.candidates], dtype)

    def _coefficients(self, task: Task, cuts: np.ndarray) -> np.ndarray:
        shape = (*task.y.shape[:2], len(cuts), len(self.candidates), len(self.pairs), LANES)
        sizes, penalties = self._column("terms", np.intp), self._column("alpha", np.float64)
        out, stops = tiles.empty(shape), task.stops(cuts)
        regression.fit_ridges(task.x, task.y, self.pairs, stops, sizes, penalties, task.needed, out)
        return out

    def _apply(
        self, x: np.ndarray, found: np.ndarray, sizes: np.ndarray | list[int], edges: np.ndarray
    ) -> np.ndarray:
        out = tiles.empty((*found.shape[:2], len(sizes), int(edges[-1] - edges[0]), LANES))
        regression.apply_ridges(x, self.pairs, np.array(sizes), found, edges, out)
        return out

    def validate(self, task: Task, edges: np.ndarray) -> np.ndarray:
        found = self._coefficients(task, edges[:-1])
        return self._apply(task.x, found, self._column("terms", np.intp), edges)

    def state_size(self, cut: int) -> int:
        return len(self.pairs)

    def fit(self, task: Task, cut: int, weights: np.ndarray) -> np.ndarray:
        found, weights = self._coefficients(task, np.array([cut]))[:, :, 0], weights[:, :, :, None]
        return np.where(weights > 0, found * weights, 0).sum(axis=2)

    def predict(self, task: Task, cut: int, fitted: Tiles, queries: np.ndarray) -> np.ndarray:
        found = np.ascontiguousarray(fitted["state"][:, :, None, None])
        edges = np.array([0, queries.shape[1]])
        return self._apply(queries, found, [len(self.pairs)], edges)[:, :, 0]

    def fit_rows(self, candidate: Candidate, x: np.ndarray, y: np.ndarray) -> Fitted:
        from gridrought.forecasting.terms import TermRegression

        return TermRegression(self.pairs[: candidate["terms"]], candidate["alpha"]).fit(x, y)


@dataclass(frozen=True)
class NearestRows(Learner):
    """The mean outcome of the nearest training rows, by distances in float32."""

    def _means(self, task: Task, cut: int, queries: np.ndarray) -> np.ndarray:
        sizes = np.array([candidate["n_neighbors"] for candidate in self.candidates])
        out = np.empty((*task.y.shape[:2], len(sizes), queries.shape[1], LANES))
        for tile in range(len(out)):
            x, asked = _as_float32(task.x[tile, :cut]), _as_float32(queries[tile])
            for lead, stop in enumerate(task.stops(cut)):
                y = _as_float32(task.y[tile, lead, :stop])
                regression.nearest_means(x, y, asked, sizes, task.needed, out[tile, lead])
        return out

    def validate(self, task: Task, edges: np.ndarray) -> np.ndarray:
        folds = [self._means(task, first, task.x[:, first:last]) for first, last in pairwise(edges)]
        return np.concatenate(folds, axis=3)

    def predict(self, task: Task, cut: int, fitted: Tiles, queries: np.ndarray) -> np.ndarray:
        weights = fitted["weights"][:, :, :, None]
        return np.where(weights > 0, self._means(task, cut, queries) * weights, 0).sum(axis=2)

    def fit_rows(self, candidate: Candidate, x: np.ndarray, y: np.ndarray) -> Fitted:
        from sklearn.neighbors import KNeighborsRegressor

        return KNeighborsRegressor(**candidate).fit(x, y)


def _as_float32(values: np.ndarray) -> np.ndarray:
    out = tiles.empty(values.shape, np.float32)
    out[...] = values
    return out
