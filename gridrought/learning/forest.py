"""The random forest for many small fits. It grows trees as scikit-learn's does."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from gridrought.errors import InputError, OptionError, choose
from gridrought.kernels.simd import FEW_LANES
from gridrought.kernels.trees import (
    COLUMN,
    LEFT,
    MEAN,
    ROW_BITS,
    THRESHOLD,
    Cuts,
    Growth,
    grow_forest,
)
from gridrought.learning.flat_forest import FlatForest
from gridrought.records.options import check_count, check_number

MAX_ROWS = 2**ROW_BITS
_UNLIMITED = 2**31


def _check_count_or_share(option: str, value: float) -> None:
    if isinstance(value, Integral):
        check_count(option, value)
    elif not 0 < check_number(option, value) <= 1:
        raise OptionError(f"{option}={value!r} is not allowed. Use a whole number, or a share.")


@dataclass(frozen=True)
class ForestSettings:
    """Those of scikit-learn's RandomForestRegressor, with its meanings and defaults."""

    n_estimators: int = 100
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int | float = 1
    max_features: int | float | str | None = 1.0

    def __post_init__(self) -> None:
        check_count("n_estimators", self.n_estimators)
        check_count("min_samples_split", self.min_samples_split, 2)
        _check_count_or_share("min_samples_leaf", self.min_samples_leaf)
        if self.max_depth is not None:
            check_count("max_depth", self.max_depth)
        if isinstance(self.max_features, str):
            choose("max_features", self.max_features, ["sqrt", "log2"])
        elif self.max_features is not None:
            _check_count_or_share("max_features", self.max_features)

    def leaf_rows(self, n_rows: int) -> int:
        least = self.min_samples_leaf
        return int(least) if isinstance(least, Integral) else math.ceil(least * n_rows)

    def tried_features(self, n_features: int) -> int:
        most = 1.0 if self.max_features is None else self.max_features
        if isinstance(most, str):
            return max(int(getattr(math, most)(n_features)), 1)
        count = int(most) if isinstance(most, Integral) else int(most * n_features)
        return min(max(count, 1), n_features)


@functools.lru_cache(maxsize=8)
def _feature_orders(n_features: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Random orders of the features, and each feature's turn in them.

    Each is also rotated, so that no feature comes early more often than another.
    """
    rng, shifts = np.random.default_rng(seed), min(n_features, 64)
    drawn = [rng.permutation(n_features) for _ in range(-(-256 // shifts))]
    rotated = [np.roll(one, n * n_features // shifts) for one in drawn for n in range(shifts)]
    spare = [(0, 0), (0, -n_features % FEW_LANES)]
    turns = np.pad(np.argsort(rotated, axis=1), spare, constant_values=n_features)
    return np.array(rotated, np.int32), turns.astype(np.int32)


class ForestRows:
    """Features (rows, features), sorted once for all the forests that learn from them.

    Values are compared in float32. A forest follows from `seed` and the rows that it learns from.
    """

    def __init__(self, x: np.ndarray, seed: int) -> None:
        if len(x) > MAX_ROWS:
            raise InputError(f"{len(x):,} rows are over a forest's limit of {MAX_ROWS:,}.")
        self.seed, self.x = seed, np.ascontiguousarray(x.T, np.float32)
        order = np.argsort(self.x, axis=1)
        values = np.take_along_axis(self.x, order, axis=1)
        order[:, 1:] |= np.cumsum(values[:, 1:] != values[:, :-1], axis=1) << ROW_BITS
        self.sorted_rows = order.astype(np.uint32)

    def _targets(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
        """The rows that have a target; all targets within -1 to 1; the middle and unit of that."""
        used = np.flatnonzero(~np.isnan(y))
        known = y[used]
        low, high = known.min(), known.max()
        middle, unit = (low + high) / 2, (high - low) / 2 or 1.0
        scaled = np.zeros(self.x.shape[1], np.float32)
        scaled[used] = (known - middle) / unit
        return used, scaled, middle, unit

    def predict(
        self, y: np.ndarray, queries: np.ndarray, forests: Sequence[ForestSettings]
    ) -> np.ndarray:
        """(forests, queries), after learning `y`: the targets of the first rows, or NaN.

        Forests that differ only in size, depth or `min_samples_split` are cut from one.
        """
        used, scaled, middle, unit = self._targets(y)
        asked, n_features = np.ascontiguousarray(queries.T, np.float32), len(self.x)
        alike = defaultdict(list)
        for number, forest in enumerate(forests):
            alike[forest.leaf_rows(len(used)), forest.tried_features(n_features)].append(number)
        out, orders = np.empty((len(forests), len(queries))), _feature_orders(n_features, self.seed)
        for (min_leaf, n_tried), numbers in alike.items():
            growth = Growth(self.seed, len(used), min_leaf, n_tried, *orders)
            cuts = _cuts([forests[number] for number in numbers])
            found = np.zeros((len(numbers), len(queries)))
            grow_forest(
                self.x, self.sorted_rows, scaled, used, asked, growth, cuts, found, np.empty(0)
            )
            out[numbers] = middle + unit * found
        return out

    def _grow_whole(
        self,
        y: np.ndarray,
        used: np.ndarray,
        columns: np.ndarray,
        forest: ForestSettings,
        draws: int,
        classes: np.ndarray | None,
        kept: np.ndarray | None,
    ) -> tuple[np.ndarray, int]:
        """The importance of each of `columns`, and the number of nodes."""
        count, shares = len(columns), np.zeros(len(columns))
        limits = forest.leaf_rows(len(used)), forest.tried_features(count)
        growth = Growth(self.seed, draws, *limits, *_feature_orders(count, self.seed))
        rows = self.x[columns], self.sorted_rows[columns], y, used
        no_queries = np.empty((count, 0), "f4")
        nodes = grow_forest(
            *rows, no_queries, growth, _cuts([forest]), np.empty((1, 0)), shares, classes, kept
        )
        return shares / (shares.sum() or 1), nodes

    def importances(
        self, y: np.ndarray, columns: np.ndarray, forest: ForestSettings, draws: int
    ) -> np.ndarray:
        """The share of each of `columns` in the impurity that trees of `draws` rows remove.

        Integers in `y` number classes.
        """
        (used, scaled, _, _), classes = self._targets(y), None
        if y.dtype.kind == "i" and y.max() > 1:  # for two, Gini's impurity is twice the variance
            scaled, classes = y.astype(np.float32), np.empty((2, y.max() + 1, FEW_LANES), "f4")
        return self._grow_whole(scaled, used, columns, forest, draws, classes, None)[0]

    def fit(self, y: np.ndarray, forest: ForestSettings) -> FlatForest:
        """The forest that `predict` would grow, with its trees kept."""
        (used, scaled, middle, unit), trees = self._targets(y), forest.n_estimators
        kept = np.empty((trees * (2 * len(used) // forest.leaf_rows(len(used)) + 1), 4))
        columns = np.arange(len(self.x))
        kept = kept[: self._grow_whole(scaled, used, columns, forest, len(used), None, kept)[1]]
        left = kept[:, LEFT].astype(np.uint32)
        return FlatForest(
            np.arange(trees, dtype=np.uint32),
            kept[:, COLUMN].astype(np.uint32),
            kept[:, THRESHOLD].copy(),
            np.column_stack([left, left + (left != np.arange(len(kept)))]),
            (middle + unit * kept[:, MEAN, None]) / trees,
        )


def _cuts(forests: Sequence[ForestSettings]) -> Cuts:
    limits = [(f.n_estimators, f.max_depth or _UNLIMITED, f.min_samples_split) for f in forests]
    return Cuts(*(np.array(values, np.int64) for values in zip(*limits, strict=True)))
