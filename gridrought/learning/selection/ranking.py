"""What all feature selectors share: they rank the features and keep the first `k`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gridrought.errors import InputError, choose
from gridrought.kernels import neighbours
from gridrought.learning.labels import MAX_CLASSES
from gridrought.learning.splits import thin
from gridrought.records.options import check_count

MAX_FEATURES = 2000  # selectors compare every pair

Ranking = tuple[np.ndarray, np.ndarray]  # the features from best to worst; each feature's weight


def by_weight(weights: np.ndarray) -> Ranking:
    return np.argsort(-weights, kind="stable"), weights


def standardized(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)


@dataclass(frozen=True)
class Problem:
    """Standardized features that all vary, and a standardized target or its class numbers."""

    x: np.ndarray
    y: np.ndarray
    groups: np.ndarray  # rows of one group never count as each other's neighbours
    classes: bool

    @property
    def outputs(self) -> np.ndarray:
        """The target as columns: itself, or one indicator for each class."""
        return np.eye(self.y.max() + 1)[self.y] if self.classes else self.y[:, None]

    def difference(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """How far apart the targets of two sets of rows are."""
        a, b = self.y[first], self.y[second]
        return (a != b).astype(float) if self.classes else np.abs(a - b)

    def nearest(self, x: np.ndarray, k: int, among: np.ndarray | None = None) -> np.ndarray:
        """Each row's `k` nearest rows of `x` from other groups; -1 where there are too few."""
        rows = np.arange(len(x)) if among is None else among
        found = np.empty((len(x), k), np.int64)
        columns = np.ascontiguousarray(x[rows].T)
        neighbours.nearest(np.ascontiguousarray(x), self.groups, columns, self.groups[rows], found)
        return np.where(found < 0, -1, rows[found])


class RankingSelector(SelectorMixin, BaseEstimator):
    """Base of the selectors. After `fit`: `ranking_` (1 is best), `weights_` and `support_`.

    A constant feature is ranked last and never kept. A target of text or booleans is read as
    classes, and one of numbers as a quantity, unless `task` is "classification" or "regression".
    At most `max_rows` rows, drawn with `random_state`, are looked at.
    """

    k: int
    task: str
    max_rows: int | None
    random_state: Any

    def _rank(self, problem: Problem) -> Ranking:
        """Features left out of the order are redundant: ranked late, and never kept."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rank the features. Rows of one of the `groups`, such as a year, are not neighbours."""
        check_count("k", self.k)
        if self.max_rows is not None:
            check_count("max_rows", self.max_rows, 2)
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        if X.shape[1] > MAX_FEATURES:
            raise InputError(
                f"There are {X.shape[1]:,} features, over the limit of {MAX_FEATURES:,}. "
                "Are rows and columns swapped?"
            )
        rows = thin(len(X), self.max_rows, self.random_state)
        X, y = X[rows], y[rows]
        varying = np.flatnonzero(np.ptp(X, axis=0) > 1e-12 * np.abs(X).max(axis=0))
        if not varying.size:
            raise InputError("Every feature is constant. Give at least one that varies.")
        codes = np.unique(rows if groups is None else np.asarray(groups)[rows], return_inverse=True)
        if len(codes[0]) < 2:
            raise InputError(f"All rows are in the group {codes[0][0]}. Give two groups, or none.")
        target, classes = self._target(y)
        order, weights = self._rank(Problem(standardized(X[:, varying]), target, codes[1], classes))

        ranked = varying[order]
        rest = np.setdiff1d(varying, ranked), np.setdiff1d(range(X.shape[1]), varying)
        self.ranking_ = np.argsort(np.concatenate([ranked, *rest])) + 1
        self.support_ = self.ranking_ <= min(self.k, len(ranked))
        self.weights_ = np.zeros(X.shape[1])
        self.weights_[varying] = weights
        return self

    def _target(self, y: np.ndarray) -> tuple[np.ndarray, bool]:
        task = choose("task", self.task, ["auto", "regression", "classification"])
        values, codes = np.unique(y, return_inverse=True)
        if len(values) < 2:
            raise InputError(f"The target is {values[0]} in every row. Give one that varies.")
        labels = isinstance(values[0], str | bool | np.bool_)
        if not labels and task != "classification":
            return standardized(y.astype(float)), False
        if task == "regression" or len(values) > MAX_CLASSES:
            raise InputError(
                f"The target has {len(values)} different labels, such as '{values[-1]}'. "
                f"Give numbers for regression, or at most {MAX_CLASSES} classes."
            )
        return codes, True

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
