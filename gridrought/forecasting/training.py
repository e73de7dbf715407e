"""Validation inside the training period: which candidates count, and how far to trust them."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gridrought.cube.bridge import Output, Tiles
from gridrought.forecasting.features import FeatureSet, Task
from gridrought.forecasting.learners import Learner, Linear
from gridrought.forecasting.models import make_feature_selector, make_learners
from gridrought.forecasting.per_cell import each_cell, usable_rows
from gridrought.forecasting.settings import Settings
from gridrought.kernels import regression, tiles
from gridrought.kernels.simd import LANES

MIN_VALIDATION_ROWS = 8
_NEGLIGIBLE = 0.02  # a candidate with less weight is not worth its fit


def weigh(
    products: np.ndarray, count: np.ndarray, settings: Settings
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (..., leads, candidates) and the spread of the forecast, from validation errors.

    `products` sums the products of the errors over `count` origins. Its candidate 0 predicts zero,
    which for the unknown steps is the conditional forecast. One model takes its best candidate.
    A blend weighs each by its likelihood on the validation rows, with half of the prior belief on
    the conditional forecast, and counts overlapping totals once.
    """
    errors = np.diagonal(products, axis1=-2, axis2=-1)
    is_validated = (count >= MIN_VALIDATION_ROWS) & (errors[..., 0] > 0)
    relative = np.where(is_validated[..., None], errors, 1)
    relative = np.maximum(relative / relative[..., :1], 1e-12)
    if settings.blends:
        independent = count / [settings.unknown_steps(lead) for lead in settings.leads]
        evidence = -0.5 * independent[..., None] * np.log(relative)
        evidence[..., 0] += np.log(errors.shape[-1] - 1)
        weights = np.exp(evidence - evidence.max(axis=-1, keepdims=True))
        weights[weights < _NEGLIGIBLE] = 0
        weights[..., 1:] *= is_validated[..., None]
        weights /= weights.sum(axis=-1, keepdims=True)
    else:
        best = relative[..., 1:].argmin(axis=-1) + 1
        is_best = np.arange(errors.shape[-1]) == best[..., None]
        weights = (is_best & is_validated[..., None]).astype(np.float64)
    squared = (weights[..., None] * products * weights[..., None, :]).sum(axis=(-2, -1))
    unit = errors[..., 0] if settings.target == "unknown" else count
    spread = np.sqrt(np.maximum(squared, 0) / np.where(is_validated, unit, np.nan))
    return weights[..., 1:], np.where(is_validated, spread, 1 if settings.blends else np.nan)


@dataclass(frozen=True)
class Trainer:
    """Fits and applies the learners. `cut` ends the training, and `known` the validation."""

    features: FeatureSet
    learners: list[Learner]
    selector: Any

    @classmethod
    def of(cls, features: FeatureSet) -> "Trainer":
        return cls(features, make_learners(features), make_feature_selector(features.settings))

    @property
    def labels(self) -> list[str]:
        return [
            f"{learner.name}({', '.join(f'{name}={value}' for name, value in candidate.items())})"
            for learner in self.learners
            for candidate in learner.candidates
        ]

    def edges(self, cut: int, known: int) -> np.ndarray:
        """The origins between two edges are forecast from what was known at the first."""
        if known > cut:
            return np.array([cut, known])
        is_cheap = self.selector is None and all(isinstance(x, Linear) for x in self.learners)
        usual = 5 if is_cheap else 1 if len(self.labels) == 1 else 3
        folds = self.features.settings.tuning_folds or usual
        blocks = max(folds + 1, 4)
        return np.arange(blocks - folds, blocks + 1) * (known + 1) // blocks - 1

    def outputs(self, cut: int) -> dict[str, Output]:
        """What `fit` returns."""
        lead = {"lead": len(self.features.settings.leads)}
        size = sum(learner.state_size(cut) for learner in self.learners)
        own = {
            "weights": ({"candidate": len(self.labels)}, "Weight of each candidate"),
            "spread": ({}, "Validation error; for the unknown steps, over that of climatology"),
            "selected": ({"feature": len(self.features.names)}, "1 for the features in use"),
            "state": ({"term": max(size, 1)}, "Coefficients of the models"),
        }
        return {n: Output(lead | d, "float64", attrs={"long_name": t}) for n, (d, t) in own.items()}

    def kept(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The features that the selector keeps for these rows. The season always stays."""
        kept = np.ones(x.shape[1])
        if self.selector is not None:
            from sklearn.base import clone

            open_to_choice = self.features.unseasonal
            with contextlib.suppress(ValueError):  # nothing varies, so there is nothing to choose
                selector = clone(self.selector).fit(x[:, :open_to_choice], y)
                kept[:open_to_choice] = selector.get_support()
        return kept

    def _select(self, task: Task, cut: int) -> np.ndarray:
        kept = np.ones((len(task.x) * LANES, len(task.leads), task.x.shape[2]))

        def work(cell: int, x: np.ndarray, y: np.ndarray) -> None:
            for lead, stop in enumerate(task.stops(cut)):
                if len(rows := usable_rows(y[lead], stop)) >= task.needed:
                    kept[cell, lead] = self.kept(x[rows], y[lead, rows])

        if self.selector is not None:
            each_cell(task, work)
        return tiles.from_series(kept)

    def _views(self, task: Task, kept: np.ndarray) -> Iterator[tuple[slice, Task]]:
        """All leads together, unless each has its own features."""
        if self.selector is None:
            yield slice(None), task
        else:
            for lead in range(len(task.leads)):
                yield slice(lead, lead + 1), task.for_lead(lead, kept[:, lead])

    def _validate(self, task: Task, edges: np.ndarray) -> np.ndarray:
        def by_all(task: Task, edges: Any) -> np.ndarray:
            found = [learner.validate(task, np.array(edges)) for learner in self.learners]
            return found[0] if len(found) == 1 else np.concatenate(found, axis=2)

        if self.selector is None:
            return by_all(task, edges)
        folds = [
            [by_all(view, pair) for _, view in self._views(task, self._select(task, pair[0]))]
            for pair in pairwise(edges)
        ]
        return np.concatenate([np.concatenate(leads, axis=1) for leads in folds], axis=3)

    def _slices(self, cut: int) -> Iterator[tuple[Learner, slice, slice]]:
        """Each learner with its candidates among the weights, and its part of the state."""
        candidate = term = 0
        for learner in self.learners:
            count, size = len(learner.candidates), learner.state_size(cut)
            yield learner, slice(candidate, candidate + count), slice(term, term + size)
            candidate, term = candidate + count, term + size

    def fit(self, task: Task, cut: int, known: int) -> Tiles:
        edges, width = self.edges(cut, known), len(self.labels) + 1
        products = np.zeros((*task.y.shape[:2], width, width, LANES))
        count = np.empty((*task.y.shape[:2], LANES))
        regression.error_products(self._validate(task, edges), task.y, edges[0], products, count)
        lower = np.moveaxis(products, -1, 1)
        products = lower + np.tril(lower, -1).swapaxes(-1, -2)
        weights, spread = weigh(products, np.moveaxis(count, -1, 1), self.features.settings)
        weights, spread = (np.ascontiguousarray(np.moveaxis(a, 1, -1)) for a in (weights, spread))
        kept = self._select(task, cut)
        state = np.zeros((len(task.x), *self.outputs(cut)["state"].dims.values(), LANES))
        for leads, view in self._views(task, kept):
            for learner, candidates, terms in self._slices(cut):
                state[:, leads, terms] = learner.fit(view, cut, weights[:, leads, candidates])
        return {"weights": weights, "spread": spread, "selected": kept, "state": state}

    def predict(self, task: Task, cut: int, fitted: Tiles, queries: np.ndarray) -> np.ndarray:
        """(leads, queries) for `queries` of (queries, features)."""
        total = np.zeros((*task.y.shape[:2], queries.shape[1], LANES))
        for leads, view in self._views(task, fitted["selected"]):
            seen = np.ascontiguousarray(queries * fitted["selected"][:, leads][:, :1])
            for learner, candidates, terms in self._slices(cut):
                own = {
                    "weights": fitted["weights"][:, leads, candidates],
                    "state": fitted["state"][:, leads, terms],
                }
                total[:, leads] += learner.predict(view, cut, own, seen)
        return total
