"""The feature selectors, as scikit-learn transformers."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numpy as np
from scipy import optimize, special, stats
from sklearn.base import clone
from sklearn.utils import check_random_state

from gridrought.errors import OptionError, choose
from gridrought.kernels import neighbours
from gridrought.learning import forest
from gridrought.learning.selection.osprey import search_subsets
from gridrought.learning.selection.ranking import Problem, Ranking, RankingSelector, by_weight
from gridrought.learning.splits import BlockedSplit, thin
from gridrought.records.options import check_count


@dataclass(eq=False, repr=False)
class _Selector(RankingSelector):
    k: int = 5
    _: KW_ONLY
    task: str = "auto"
    max_rows: int | None = None
    random_state: Any = 0


@dataclass(eq=False, repr=False, kw_only=True)
class PCALoadings(_Selector):
    """Each principal component in turn gives the feature that loads most on it.

    The weight is the share of all variance that the component explains, times the absolute
    loading. The target plays no part.
    """

    def _rank(self, problem: Problem) -> Ranking:
        variances, components = np.linalg.eigh(problem.x.T @ problem.x)
        shares = np.maximum(variances, 0) / variances.sum()
        loadings = np.abs(components).round(10)  # so that rounding does not decide a tie
        order, weights = [], np.zeros(len(shares))
        for component in reversed(range(len(shares))):
            feature = loadings[:, component].argmax()
            order.append(feature)
            weights[feature] = shares[component] * loadings[feature, component]
            loadings[feature] = -1
        return np.array(order), weights


@dataclass(eq=False, repr=False, kw_only=True)
class ReliefF(_Selector):
    """RReliefF (Robnik-Sikonja and Kononenko 1997) for a quantity, and ReliefF for classes.

    A feature weighs more if, among near neighbours, it differs where the target differs. The
    neighbour of rank r counts exp(-(r / sigma)^2) in RReliefF; all count alike by default.
    """

    n_neighbors: int = 10
    sigma: float = np.inf
    max_rows: int | None = 5000

    def _rank(self, problem: Problem) -> Ranking:
        check_count("n_neighbors", self.n_neighbors)
        x = problem.x / np.ptp(problem.x, axis=0)
        weigh = self._weights_for_classes if problem.classes else self._weights_for_quantity
        return by_weight(weigh(problem, x))

    def _weights_for_quantity(self, problem: Problem, x: np.ndarray) -> np.ndarray:
        if not self.sigma > 0:
            raise OptionError(f"sigma={self.sigma!r} must be above 0.")
        found = problem.nearest(x, self.n_neighbors)
        rank = np.arange(1, self.n_neighbors + 1)
        influence = (found >= 0) * np.exp((1 - rank**2) / self.sigma**2)
        influence = influence / influence.sum(axis=1, keepdims=True)
        differs = (
            influence * problem.difference(np.arange(len(x))[:, None], found) / np.ptp(problem.y)
        )
        alike = influence - differs
        contrast = differs / max(differs.sum(), 1e-12) - alike / max(alike.sum(), 1e-12)
        return _summed_differences(x, found, contrast)

    def _weights_for_classes(self, problem: Problem, x: np.ndarray) -> np.ndarray:
        prior = np.bincount(problem.y) / len(x)
        weights = np.zeros(x.shape[1])
        for label, share in enumerate(prior):
            members = problem.y == label
            found = problem.nearest(x, self.n_neighbors, np.flatnonzero(members))
            pull = np.where(members, -1, share / (1 - prior[problem.y]))
            pull /= len(x) * np.maximum((found >= 0).sum(axis=1), 1)
            weights += _summed_differences(x, found, (found >= 0) * pull[:, None])
        return weights


def _summed_differences(x: np.ndarray, found: np.ndarray, pair_weights: np.ndarray) -> np.ndarray:
    pairs = zip(found.T, pair_weights.T, strict=True)
    return np.sum([weight @ np.abs(x - x[rows]) for rows, weight in pairs], axis=0)


@dataclass(eq=False, repr=False, kw_only=True)
class MRMR(_Selector):
    """Minimum redundancy, maximum relevance (Peng, Long and Ding 2005).

    Features join one by one, by their mutual information with the target (the weight, in bits)
    less, or over, its mean with those already in. Values are cut into `bins` of equal count. A
    copy of a feature already in (rank correlation above 0.99) is never kept.
    """

    criterion: str = "difference"
    bins: int | None = None

    def _rank(self, problem: Problem) -> Ranking:
        quotient = choose("criterion", self.criterion, ["difference", "quotient"]) == "quotient"
        bins = int(np.clip(np.cbrt(len(problem.x)), 3, 16)) if self.bins is None else self.bins
        ranks = stats.rankdata(problem.x, axis=0)
        codes = _binned(ranks, check_count("bins", bins, 2))
        target = problem.y
        if not problem.classes:
            target = _binned(stats.rankdata(target)[:, None], bins)[:, 0]
        relevance = _information(codes, target)
        copies = np.abs(np.atleast_2d(np.corrcoef(ranks.T))) > 0.99

        order: list[int] = []
        waiting, redundancy, merit = np.ones(len(copies), bool), 0 * relevance, relevance
        while waiting.any():
            order.append(int(np.where(waiting, merit, -np.inf).argmax()))
            waiting &= ~copies[order[-1]]
            redundancy[waiting] += _information(codes[:, waiting], codes[:, order[-1]])
            mean = redundancy / len(order)
            merit = relevance / (mean + 1e-9) if quotient else relevance - mean
        return np.array(order), relevance


def _binned(ranks: np.ndarray, bins: int) -> np.ndarray:
    """Bins of equal count that keep ties together; a column with few values keeps them all."""
    codes = ((ranks - 0.5) * bins / len(ranks)).astype(np.int64)
    for column in range(ranks.shape[1]):
        values, position = np.unique(ranks[:, column], return_inverse=True)
        if len(values) <= bins:
            codes[:, column] = position
    return codes


def _information(codes: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Mutual information in bits between each column of `codes` and `other`."""
    shape = codes.shape[1], codes.max(initial=0) + 1, other.max() + 1
    cells = (np.arange(shape[0]) * shape[1] + codes) * shape[2] + other[:, None]
    joint = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape) / len(codes)
    independent = joint.sum(axis=2, keepdims=True) * joint.sum(axis=1, keepdims=True)
    return special.rel_entr(joint, independent).sum(axis=(1, 2)) / np.log(2)


@dataclass(eq=False, repr=False, kw_only=True)
class NCA(_Selector):
    """Neighbourhood component analysis with one weight a feature (Yang, Wang and Zuo 2012).

    Row i is predicted by row j with a probability in proportion to exp(-sum w^2 |x_i - x_j|).
    The weights minimize the expected absolute error plus `penalty` times the sum of w^2.
    """

    penalty: float | None = None
    max_rows: int | None = 1500

    def _rank(self, problem: Problem) -> Ranking:
        n_rows, n_features = problem.x.shape
        penalty = 0.1 / np.sqrt(n_rows) if self.penalty is None else self.penalty
        check_count("max_rows", n_rows, 2, 10_000)  # four square matrices are held
        if not penalty >= 0:
            raise OptionError(f"penalty={penalty!r} must not be negative.")
        found = optimize.minimize(
            nca_objective(problem, penalty),
            np.full(n_features, 5 / n_features),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, None)] * n_features,
            options={"maxfun": 60, "ftol": 1e-4},
        )
        # Features at zero are ordered by how close they are to coming in.
        return np.lexsort([found.jac, -found.x]), np.sqrt(found.x)


def nca_objective(problem: Problem, penalty: float) -> Callable[[np.ndarray], tuple[float, Any]]:
    """The loss and its gradient as a function of the squared weights."""
    rows = np.arange(len(problem.x))
    columns = np.ascontiguousarray(problem.x.T, np.float32)
    losses = problem.difference(rows[:, None], rows).astype(np.float32)
    barred = np.where(problem.groups[:, None] == problem.groups, np.float32(np.inf), np.float32(0))
    chance, scratch = np.empty_like(losses), np.empty_like(losses)

    def objective(squares: np.ndarray) -> tuple[float, np.ndarray]:
        np.copyto(chance, barred)
        neighbours.add_distances(columns, squares.astype(np.float32), chance)
        np.subtract(chance.min(axis=1, keepdims=True), chance, out=chance)
        # The floor keeps products out of the subnormal range, where arithmetic is slow.
        np.exp(np.maximum(chance, -50, out=chance), out=chance)
        np.divide(chance, chance.sum(axis=1, keepdims=True), out=chance)
        expected = np.vecdot(chance, losses)
        np.multiply(chance, np.subtract(expected[:, None], losses, out=scratch), out=scratch)
        slopes = np.zeros_like(columns)
        neighbours.add_pair_gaps(columns, scratch, slopes)
        loss = expected.mean(dtype=float) + penalty * squares.sum()
        return loss, slopes.mean(axis=1, dtype=float) + penalty

    return objective


@dataclass(eq=False, repr=False, kw_only=True)
class Osprey(_Selector):
    """The `k` features with the least validation error, sought with the osprey optimizer.

    The wrapped learner is the mean of the 5 nearest rows from other groups, or any `estimator`,
    scored on three blocks of time. A feature's weight is the error that it saves the subset.
    """

    population: int = 15
    iterations: int = 20
    estimator: Any = None
    max_rows: int | None = 1000

    def _rank(self, problem: Problem) -> Ranking:
        outputs = problem.outputs

        def error(subset: tuple[int, ...]) -> float:
            guess = self._validated(problem, problem.x[:, subset]) if subset else outputs.mean(0)
            return float(np.square(outputs - guess).mean() / outputs.var(axis=0).mean())

        return search_subsets(
            error,
            problem.x.shape[1],
            self.k,
            population=check_count("population", self.population, 2),
            iterations=check_count("iterations", self.iterations),
            seed=self.random_state,
        )

    def _validated(self, problem: Problem, x: np.ndarray) -> np.ndarray:
        """Each row's outputs, as predicted without its own group."""
        if self.estimator is None:
            found = problem.nearest(x, 5)
            return problem.outputs[found].mean(axis=1, where=(found >= 0)[..., None])
        guess = np.empty_like(problem.y)
        for train, test in BlockedSplit(3, forward=False).split(x, groups=problem.groups):
            guess[test] = clone(self.estimator).fit(x[train], problem.y[train]).predict(x[test])
        return np.eye(problem.y.max() + 1)[guess] if problem.classes else guess[:, None]


@dataclass(eq=False, repr=False, kw_only=True)
class ForestRFE(_Selector):
    """Recursive elimination: a random forest is refitted, each time without the weakest fifth.

    The weight is a feature's importance in the last forest that had it.
    """

    n_estimators: int = 50
    max_rows: int | None = 5000

    def _rank(self, problem: Problem) -> Ranking:
        importances = self._forest(problem)
        count = problem.x.shape[1]
        order, weights = np.arange(count), np.zeros(count)
        while True:
            kept = order[:count]
            weights[kept] = importances(kept)
            order[:count] = kept[np.argsort(-weights[kept], kind="stable")]
            if count <= self.k:
                return order, weights
            count = max(self.k, count * 4 // 5)

    def _forest(self, problem: Problem) -> Callable[[np.ndarray], np.ndarray]:
        """A function that gives the importances in a forest on some of the columns."""
        rows = thin(len(problem.x), forest.MAX_ROWS, self.random_state)
        x, y, draws = problem.x[rows], problem.y[rows], min(len(rows), 1000)
        settings = forest.ForestSettings(
            self.n_estimators, min_samples_leaf=max(1, len(x) // 300), max_features=0.5
        )
        seed = int(check_random_state(self.random_state).randint(2**31))
        table = forest.ForestRows(x, seed)
        return lambda kept: table.importances(y, kept, settings, draws)


@dataclass(eq=False, repr=False, kw_only=True)
class CorrelationScreen(_Selector):
    """Features by their absolute correlation with the target (correlation ratio, for classes).

    One that correlates above `max_correlation` with a better one that was kept is dropped.
    """

    max_correlation: float = 0.9

    def _rank(self, problem: Problem) -> Ranking:
        if not 0 < self.max_correlation <= 1:
            raise OptionError(f"max_correlation={self.max_correlation!r} must be within 0 to 1.")
        x, outputs = problem.x, problem.outputs
        explained = np.square(x.T @ outputs) / np.square(outputs).sum(axis=0)
        order, weights = by_weight(np.sqrt(explained.sum(axis=1) / len(x)))
        collinear = np.abs(x.T @ x) / len(x) > self.max_correlation + 1e-12
        kept: list[int] = []
        for feature in order:
            if not collinear[feature, kept].any():
                kept.append(feature)
        return np.array(kept), weights


SELECTORS: dict[str, type[_Selector]] = {
    "pca": PCALoadings,
    "relieff": ReliefF,
    "mrmr": MRMR,
    "nca": NCA,
    "osprey": Osprey,
    "rfe": ForestRFE,
    "correlation": CorrelationScreen,
}


def make_selector(method: str, *, k: int = 5, seed: int = 0, **options: Any) -> RankingSelector:
    """Make an unfitted selector by name, for a scikit-learn pipeline.

    Parameters
    ----------
    method : str
        "relieff", "pca", "mrmr", "nca", "osprey", "rfe" or "correlation".
    k : int
        The most features to keep.
    seed : int
        Fixes every random draw.
    **options
        Those that `gd.select_features` lists for the method, and its `task` and `max_rows`.

    Returns
    -------
    scikit-learn transformer
        Once fitted, it has each feature's `ranking_` (1 is best), `weights_` and `support_`.

    Examples
    --------
    >>> from gridrought.learning.selectors import make_selector
    >>> make_selector("mrmr", k=3, criterion="quotient")
    MRMR(criterion='quotient', k=3)
    """
    selector = SELECTORS[choose("method", method, SELECTORS)]
    for name in options:
        choose("option", name, [f.name for f in fields(selector) if f.name != "random_state"])
    return selector(k, random_state=check_count("seed", seed, 0), **options)
