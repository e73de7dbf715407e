"""`train_classifier`: drought classes from weather and soil, scored on held-out years."""

import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone

from gridrought.cube.budget import require
from gridrought.cube.progress import shows_progress
from gridrought.cube.tally import count
from gridrought.display import Part
from gridrought.errors import InputError, OptionError, choose, warn
from gridrought.learning.classify.holdout import hold_out
from gridrought.learning.classify.model import ClassModel
from gridrought.learning.classify.scores import confusion_counts, overall_scores
from gridrought.learning.columns import Column
from gridrought.learning.fits import fit_each
from gridrought.learning.flat_forest import FlatForest
from gridrought.learning.pipeline import (
    BALANCES,
    MODELS,
    REDUCTIONS,
    DroughtClassifier,
    Stage,
    forest_bytes,
    transformed,
)
from gridrought.learning.samples import MAX_ROWS, Samples, read_samples
from gridrought.learning.schema import Features
from gridrought.learning.selectors import SELECTORS
from gridrought.learning.splits import BlockedSplit
from gridrought.records.inputs import public

Names = str | Sequence[str] | None
FOLDS = 3


class Combination(NamedTuple):
    model: str
    balance: str
    reduce: str


@dataclass(repr=False, eq=False, kw_only=True)
class Classifier(ClassModel):
    """A trained classifier of drought classes.

    Attributes
    ----------
    comparison : DataFrame
        The scores of every combination that was tried, the chosen one first.
    estimator : DroughtClassifier
        That one, as a scikit-learn estimator.
    odds : ndarray or None
        For each class, the factor on the estimator's probability that undoes the balancing.
    report : ClassReport or None
        The held-out scores, whose tables are also properties. None with `train=1`.
    training : str
        What was trained on, in words.
    fitted_through : str or None
        The last day that training saw, if the rows had dates.
    schema : Schema
        The names and units of the features.
    labels : Classes
        The classes' names, and the numbers that stand for them in a cube.
    majority : int
        The position of the commonest class in training.
    """

    estimator: DroughtClassifier
    comparison: pd.DataFrame
    odds: np.ndarray | None = None

    @property
    def selected(self) -> list[Hashable]:
        """The features that the model uses."""
        selector = dict(self.estimator.steps_).get("select")
        kept = itertools.repeat(True) if selector is None else selector.support_
        return list(itertools.compress(self.schema.names, kept))

    @property
    def importances(self) -> pd.Series | None:
        """Each feature's share of the impurity removed; None for boosting, PCA and LDA."""
        shares = getattr(self.estimator.estimator_, "feature_importances_", None)
        if shares is None or "reduce" in dict(self.estimator.steps_):
            return None
        return pd.Series(shares, self.selected, name="importance").sort_values(ascending=False)

    @functools.cached_property
    def _predictor(self) -> Any:
        return FlatForest.of(self.estimator.estimator_) or self.estimator.estimator_

    def _classify(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probability = np.zeros((len(x), len(self.classes)))
        prepared = transformed(self.estimator.steps_, x)
        probability[:, self.estimator.classes_] = self._predictor.predict_proba(prepared)
        number = probability.argmax(axis=1)  # still balanced, so that rare classes are found
        if self.odds is not None:
            probability *= self.odds / (probability @ self.odds)[:, None]
        return number, probability

    def _count_gaps(self, x: np.ndarray) -> None:
        gaps = np.isnan(x)
        count(
            gaps[~gaps.all(axis=1)][:, self._is_used].sum(),
            "Missing values of features were filled with their median in training: {n}.",
        )

    def _is_unaffected_by_gaps(self, x: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        return np.logical_not(gaps[:, self._is_used].any(axis=1))

    @functools.cached_property
    def _is_used(self) -> np.ndarray:
        """Not the features that were empty or constant in training, dropped, or never split on."""
        shares = self.importances  # rounding lets a weighted tree split a pure leaf
        used = set(self.selected if shares is None else shares.index[shares > 1e-9])
        varied = dict(self.estimator.steps_)["scale"].var_ > 0
        return varied & [name in used for name in self.schema.names]

    def _summary(self) -> list[Part]:
        chosen = self.estimator
        title = f"Drought classifier: {chosen.model}, balance {chosen.balance}"
        if chosen.reduce != "none":
            title += f", reduced by {chosen.reduce}"
        parts: list[Part] = [title, f"Features: {', '.join(map(str, self.selected))}"]
        if len(self.comparison) > 1:
            note = "Chosen by validation_f1, within the training rows; the rest is held out."
            parts += [note, self.comparison]
        return parts + self._report_parts()


@public("x", "y", tables=True)
@shows_progress
def train_classifier(
    x: Features,
    y: Column | xr.DataArray,
    *,
    model: Names = "forest",
    balance: Names = "weights",
    reduce: Names = None,
    components: int = 5,
    k: int | None = None,
    method: str = "rfe",
    tune: bool = True,
    train: float | str = 0.8,
    split: str = "time",
    features: Sequence[str] | None = None,
    time: Column | None = None,
    station: Column | None = None,
    max_rows: int = MAX_ROWS,
    max_missing: int = 0,
    seed: int = 0,
) -> Classifier:
    """Learn drought classes from weather and soil, and score them on held-out years.

    `model`, `balance` and `reduce` each also take a list or "all". Every combination is then
    trained, and the one with the best F1 over blocks of the training rows is kept. A feature that
    was fitted to held-out years, such as an index calibrated on them, is refused.

    Parameters
    ----------
    x : DataFrame, array, Dataset or DataArray
        The features: a table with a row for each case, or cubes of any variables and fixed maps.
    y : str, Series, array or DataArray
        The classes: a column or variable of `x` by name, a label for each row, or a cube of labels
        on any grid or at stations.
    model : str or list of str
        "tree", "forest" or "boosting"; several; or "all".
    balance : str or list of str
        How rare classes are helped: "none", "weights", "smote", "adasyn" or "nearmiss"; several;
        or "all". It moves the predicted classes; the probabilities are corrected for it.
    reduce : str or list of str, optional
        "none", "pca" or "lda"; several; or "all".
    components : int
        How many components PCA and LDA keep.
    k : int, optional
        First keep only this many features.
    method : str
        The selector of those: "rfe", "relieff", "pca", "mrmr", "nca", "osprey" or "correlation".
    tune : bool
        Choose the model's depth or leaf size on three blocks of the training rows.
    train : float or str
        The share of the time steps, or of the stations, to train on; or the last year, month or day
        of training, such as "2012". The rest is held out for the scores. 1 holds out nothing.
    split : str
        "time" holds out the last years, and "station" a seeded draw of the places.
    features : list of str, optional
        The columns or variables to learn from. By default all but the target, time and station.
    time : str, optional
        A table's column of times. By default the one of dates, or one named like "date" or "year".
    station : str, optional
        A table's column of places. By default one named like "station", "county" or "id".
    max_rows : int
        The most rows to use, from a seeded draw of whole stations or cells.

    Returns
    -------
    Classifier
        With `predict`, `predict_proba`, `apply` and `evaluate`, the held-out `scores`,
        `per_class`, `confusion` and `roc`, and the `comparison` of all combinations.

    References
    ----------
    Breiman (2001) for forests; Chawla et al. (2002) for SMOTE; He et al. (2008) for ADASYN; Mani
    and Zhang (2003) for NearMiss.

    Examples
    --------
    >>> import gridrought as gd
    >>> data = gd.sample().isel(lat=[10], lon=[20, 21])
    >>> spi = gd.spi(data.pr, scale=3, calibration=(1981, 2010))
    >>> trained = gd.train_classifier(spi.to_dataset(), spi < -1, model="tree")
    >>> bool(trained.scores.loc["model", "accuracy"] > 0.95)
    True
    """
    lists = [
        _listed("model", model, list(MODELS)),
        _listed("balance", balance, BALANCES),
        _listed("reduce", reduce, REDUCTIONS),
    ]
    choose("tune", tune, [True, False, None])
    if choose("method", method, SELECTORS) != "rfe" and k is None:
        warn(f"method={method!r} has no effect without k, the number of features to keep.")
    samples = read_samples(
        x,
        y,
        features=features,
        time=time,
        station=station,
        max_rows=max_rows,
        max_missing=max_missing,
        seed=seed,
        classes=True,
    )
    held = hold_out(samples, train, split, seed)
    template = DroughtClassifier(components=components, k=k, method=method, random_state=seed)
    grids = MODELS if tune else {name: settings[:1] for name, settings in MODELS.items()}
    tried = {Combination(*names): grids[names[0]] for names in itertools.product(*lists)}
    if any(combination.model == "forest" for combination in tried):
        size = forest_bytes(len(held.training.y), samples.n_classes, grids["forest"])
        require(3 * size, "The forest")  # with its copies for predicting and saving
    best = _validate(template, tried, held.training, split)
    ranked = sorted(best, key=lambda combination: -best[combination][1])

    chosen = ranked[0]._asdict()
    template.set_params(**chosen, settings=best[ranked[0]][0])
    odds = None if template.balance == "none" else _odds(template, held.training, split)
    estimator = template.fit(held.training.x, held.training.y)
    result = Classifier(
        **held.description, estimator=estimator, comparison=pd.DataFrame(), odds=odds
    )
    result._count_gaps(samples.x)
    result.report = held.report(result)
    rows = [{"settings": _spelled(best[one][0]), "validation_f1": best[one][1]} for one in ranked]
    if result.report is not None:
        others = {combination: [best[combination][0]] for combination in ranked[1:]}
        tables = [result.report.confusion.to_numpy()]
        tables += [t[0] for t in _confusions(template, others, held.training, held.test).values()]
        rows = [row | overall_scores(table) for row, table in zip(rows, tables, strict=True)]
    result.comparison = pd.DataFrame(rows, pd.MultiIndex.from_tuples(ranked, names=list(chosen)))
    return result


def _listed(option: str, value: Names, allowed: Sequence[str]) -> list[str]:
    if value == "all":
        return list(allowed)
    names: Any = value if isinstance(value, list | tuple) else [value]
    if not names:
        raise OptionError(f"{option} is empty. Choose from: {', '.join(allowed)}.")
    return list(dict.fromkeys(choose(option, name or "none", allowed) for name in names))


def _spelled(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _blocks(rows: Samples, split: str, most: int) -> Iterator[tuple[Samples, Samples]]:
    """The rows to fit and to check in each fold that has two classes to learn."""
    groups = rows.station if split == "station" else rows.group
    if (n_groups := len(np.unique(groups))) > 1:
        blocks = BlockedSplit(min(most, n_groups), forward=False)
        for fit, check in blocks.split(rows.x, groups=groups):
            if np.ptp(rows.y[fit]):
                yield rows[fit], rows[check]


def _odds(template: DroughtClassifier, rows: Samples, split: str) -> np.ndarray:
    """Factors with which each class is predicted as often as it occurs, out of sample.

    The classes' own shares would correct too far, since a deep tree hardly feels the balancing.
    """
    predicted, observed = np.empty((0, rows.n_classes)), np.zeros(rows.n_classes)
    for fit, check in _blocks(rows, split, 2):
        model = clone(template).fit(fit.x, fit.y)
        check = check[np.isin(check.y, model.classes_)]
        if len(check.y):
            probability = np.zeros((len(check.y), rows.n_classes))
            probability[:, model.classes_] = model.predict_proba(check.x)
            predicted = np.concatenate([predicted, probability])
            observed += np.bincount(check.y, minlength=len(observed))
    odds = np.ones(len(observed))
    for _ in range(100):  # iterative scaling; one more row of each class keeps the rare ones near 1
        odds = (observed + 1) / (1 / (predicted @ odds) @ predicted + 1)
    return odds


def _validate(
    template: DroughtClassifier, tried: dict[Combination, list[Any]], rows: Samples, split: str
) -> dict[Combination, tuple[dict[str, Any], float]]:
    """Each combination's best settings and their F1, pooled over blocks of the training rows."""
    if sum(map(len, tried.values())) == 1:
        return {combination: (settings[0], np.nan) for combination, settings in tried.items()}
    folds = [_confusions(template, tried, *pair) for pair in _blocks(rows, split, FOLDS)]
    if not folds:
        raise InputError(
            "Each block of the training rows leaves one class in the others, so nothing can be "
            "tuned. Give a longer record, or tune=False and a single combination."
        )
    best = {}
    for combination, settings in tried.items():
        pooled = np.sum([fold[combination] for fold in folds], axis=0)
        f1 = [overall_scores(table)["f1"] for table in pooled]
        best[combination] = settings[int(np.argmax(f1))], max(f1)
    return best


def _confusions(
    template: DroughtClassifier, tried: dict[Combination, list[Any]], fit: Samples, check: Samples
) -> dict[Combination, list[np.ndarray]]:
    """A confusion matrix for each combination and setting. No step is fitted twice."""
    if not tried:
        return {}
    seed, n_classes = template.random_state, fit.n_classes
    start = Stage(fit.x, fit.y).scaled().selected(template.method, template.k, seed)
    stages: dict[tuple[str, str], Stage] = {}
    for balance in dict.fromkeys(one.balance for one in tried):
        balanced = start.balanced(balance, seed)
        for reduce in dict.fromkeys(one.reduce for one in tried if one.balance == balance):
            stages[balance, reduce] = balanced.reduced(reduce, template.components)

    def confusions(combination: Combination) -> list[np.ndarray]:
        stage = stages[combination.balance, combination.reduce]
        x = transformed(stage.steps, check.x)
        found = stage.predictions(combination.model, tried[combination], x, seed)
        return [confusion_counts(check.y, predicted, n_classes) for predicted in found]

    trees = [one for one in tried if one.model == "tree"]  # ensembles run threads of their own
    found = dict(zip(trees, fit_each(confusions, trees), strict=True))
    return {one: found[one] if one in found else confusions(one) for one in tried}
