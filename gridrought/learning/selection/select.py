"""`select_features`: one call for every selector, on a table or a cube."""

import dataclasses
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator

from gridrought.cube.progress import shows_progress
from gridrought.cube.tally import count
from gridrought.display import Part, Summary
from gridrought.errors import InputError, OptionError, choose
from gridrought.learning.columns import Column
from gridrought.learning.samples import MAX_ROWS, Samples, read_samples
from gridrought.learning.schema import Features
from gridrought.learning.selection.ranking import RankingSelector
from gridrought.learning.selectors import SELECTORS, make_selector
from gridrought.records.inputs import public
from gridrought.records.options import check_count
from gridrought.records.provenance import provenance

MIN_ROWS, MIN_YEARS = 10, 5


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Summary):
    """Features ranked by what they tell about a target.

    Attributes
    ----------
    method : str
        The name of the selector.
    ranking : DataFrame
        Each feature's `rank`, `weight` and whether it is `selected`, best first.
    selector : scikit-learn transformer
        The fitted selector.
    n_rows : int
        The rows that it looked at.
    fitted_through : str or None
        The last day of those rows, if they have dates.
    anomalies : bool
        Whether the features were standardized by place and calendar month.
    """

    method: str
    ranking: pd.DataFrame
    selector: RankingSelector
    n_rows: int
    fitted_through: str | None
    anomalies: bool = False

    @property
    def selected(self) -> list[Hashable]:
        """The names of the chosen features, best first."""
        return self.ranking.index[self.ranking["selected"]].tolist()

    @property
    def weights(self) -> pd.Series:
        """Each feature's weight, in the order of the ranking."""
        return self.ranking["weight"]

    def _summary(self) -> list[Part]:
        names = ", ".join(map(str, self.selected))
        parts: list[Part] = [f"{self.method} on {self.n_rows:,} rows selects {names}", self.ranking]
        if self.anomalies:
            parts.append("The features were standardized at each place and in each calendar month.")
        return parts


@public("x", "y", tables=True)
@shows_progress
def select_features(
    x: Features,
    y: Column | xr.DataArray,
    *,
    method: str = "relieff",
    k: int = 5,
    features: Sequence[str] | None = None,
    time: Column | None = None,
    station: Column | None = None,
    anomalies: bool | None = None,
    max_missing: int = 0,
    seed: int = 0,
    task: str | None = None,
    max_rows: int | None = None,
    n_neighbors: int | None = None,
    sigma: float | None = None,
    criterion: str | None = None,
    bins: int | None = None,
    penalty: float | None = None,
    population: int | None = None,
    iterations: int | None = None,
    estimator: BaseEstimator | None = None,
    n_estimators: int | None = None,
    max_correlation: float | None = None,
) -> Selection:
    """Rank features by what they tell about a target, and keep the best.

    Rows with a missing value are left out. Where times are known, rows of one year never count as
    each other's neighbours. Nothing is held out: to score a model afterwards, pass only its
    training rows.

    Parameters
    ----------
    x : DataFrame, array, Dataset or DataArray
        The features: a table with a row for each case, or cubes of any variables and fixed maps.
    y : str, Series, array or DataArray
        The target: a column or variable of `x` by name, a value for each row, or a cube on any grid
        or at stations.
    method : str
        "relieff", "pca", "mrmr", "nca", "osprey", "rfe" or "correlation".
    k : int
        The most features to keep.
    features : list of str, optional
        The columns or variables to learn from. By default all but the target, time and station.
    time : str, optional
        A table's column of times. By default the one of dates, or one named like "date" or "year".
    station : str, optional
        A table's column of places. By default one named like "station", "county" or "id".
    anomalies : bool, optional
        Standardize each feature at every place and in every calendar month. By default that is
        done if the target is a drought index, or its classes, over five years or more.
    task : str, optional
        "classification" or "regression". By default text, booleans and flags are classes.
    max_rows : int, optional
        The most rows that the method looks at. By default from 1,000 to all, by method.
    n_neighbors : int, optional
        For relieff: how many neighbours each row has. By default 10.
    sigma : float, optional
        For relieff: the neighbour of rank r counts exp(-(r / sigma)^2). By default all alike.
    criterion : str, optional
        For mrmr: the "difference" (the default) or "quotient" of relevance and redundancy.
    bins : int, optional
        For mrmr: how many bins values are cut into. By default the cube root of the rows, 3 to 16.
    penalty : float, optional
        For nca: the cost of a squared weight. By default 0.1 over the root of the rows.
    population : int, optional
        For osprey: the size of the flock. By default 15.
    iterations : int, optional
        For osprey: how often the flock moves. By default 20.
    estimator : scikit-learn estimator, optional
        For osprey: the model that judges a subset. By default the mean of 5 neighbours.
    n_estimators : int, optional
        For rfe: the trees in each forest. By default 50.
    max_correlation : float, optional
        For correlation: a feature more collinear than this with a better one is dropped. By
        default 0.9.

    Returns
    -------
    Selection
        With the names `selected`, best first, and the `ranking` of every feature.

    References
    ----------
    Robnik-Sikonja and Kononenko (1997), Proc. 14th Int. Conf. on Machine Learning, 296, for
    RReliefF. Peng, Long and Ding (2005), IEEE Trans. Pattern Anal. Mach. Intell. 27, 1226, for
    mRMR. Yang, Wang and Zuo (2012), J. Computers 7, 161, for NCA. Dehghani and Trojovsky (2023),
    Front. Mech. Eng. 8, 1126450, for the osprey optimizer.

    Examples
    --------
    >>> import gridrought as gd, numpy as np, pandas as pd
    >>> x = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcd"))
    >>> sorted(gd.select_features(x, x.b * x.d, method="nca", k=2).selected)
    ['b', 'd']
    """
    given = locals()  # each selector's own options go to it under the names that they have here
    of_any = {field.name for kind in SELECTORS.values() for field in dataclasses.fields(kind)}
    options = {name: given[name] for name in sorted(of_any - {"k"}) if given.get(name) is not None}
    selector = make_selector(method, k=k, seed=seed, **options)
    limit = MAX_ROWS if max_rows is None else max(check_count("max_rows", max_rows, 2), MAX_ROWS)
    samples = read_samples(
        x,
        y,
        features=features,
        time=time,
        station=station,
        max_rows=limit,
        max_missing=max_missing,
        seed=seed,
    )
    if samples.classes is not None and task is None:
        selector.set_params(task="classification")
    missing = np.isnan(samples.x)
    missing[:, missing.all(axis=0)] = False  # an empty feature is ranked as a constant one
    complete = ~missing.any(axis=1)
    worst = missing.sum(axis=0).argmax()
    gaps = f"{samples.schema.names[worst]!r} is missing in {missing[:, worst].sum():,}"
    if complete.sum() < MIN_ROWS:
        advice = f"{gaps}: leave it out" if missing.any() else "Give more rows"
        raise InputError(
            f"Only {complete.sum():,} of {len(complete):,} rows are complete, and {MIN_ROWS} are "
            f"needed. {advice}."
        )
    count(
        (~complete).sum(),
        f"Rows with a missing feature were left out: {{n}} of {len(complete):,}. {gaps}.",
    )
    samples = samples[complete]
    anomalies = _takes_anomalies(samples, anomalies)
    if anomalies:
        samples = dataclasses.replace(samples, x=_anomalies(samples))
    groups = samples.group if len(np.unique(samples.group)) > 2 else None
    table = np.nan_to_num(samples.x)
    if all(isinstance(name, str) for name in samples.schema.names):
        table = pd.DataFrame(table, columns=samples.schema.names)
    selector.fit(table, samples.y, groups)
    n_rows = min(len(table), selector.max_rows or len(table))
    columns = {
        "rank": selector.ranking_,
        "weight": selector.weights_,
        "selected": selector.support_,
    }
    ranking = pd.DataFrame(columns, pd.Index(samples.schema.names, name="feature"))
    ranking.attrs = provenance(fitted=samples.fitted_through)
    ranking = ranking.sort_values("rank")
    return Selection(method, ranking, selector, n_rows, samples.fitted_through, anomalies)


def _takes_anomalies(samples: Samples, asked: bool | None) -> bool:
    """An index is free of place and season, which dominate raw features and hide their signal."""
    days = np.empty(0, str) if samples.days is None else samples.days[samples.step, 0]
    is_long = len(pd.unique(days.astype("U4"))) >= MIN_YEARS
    if asked is None:
        return is_long and "calibration" in samples.target_attrs
    if choose("anomalies", asked, [True, False]) and not is_long:
        raise OptionError(
            f"anomalies=True needs rows with dates in {MIN_YEARS} years or more. Give those, or "
            "leave it out."
        )
    return asked


def _anomalies(samples: Samples) -> np.ndarray:
    """A feature that is the same in every year, such as a fixed map, stays as it is."""
    assert samples.days is not None
    month = np.array([int(day[5:7]) for day in samples.days[:, 0]])
    table = pd.DataFrame(samples.x)
    alike = table.groupby([samples.station, month[samples.step]])
    varies = alike.transform("max") > alike.transform("min")
    scores = ((table - alike.transform("mean")) / alike.transform("std")).where(varies, 0)
    return np.where(varies.any(), scores, table)
