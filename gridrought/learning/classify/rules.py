"""`decision_rules`: drought classes as if-then rules that people can read."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.progress import shows_progress
from gridrought.display import Part
from gridrought.errors import OptionError
from gridrought.learning.classify.holdout import hold_out
from gridrought.learning.classify.model import ClassModel
from gridrought.learning.classify.ruleset import Rule, rules_of_tree, votes, winners
from gridrought.learning.classify.tree import Interval, Node, grow_tree
from gridrought.learning.columns import Column
from gridrought.learning.samples import MAX_ROWS, read_samples
from gridrought.learning.schema import Features
from gridrought.records.inputs import public
from gridrought.records.options import check_count, check_number


@dataclass(repr=False, eq=False, kw_only=True)
class Rules(ClassModel):
    """If-then rules for drought classes. `table` lists them.

    Attributes
    ----------
    rules : list of Rule
        Each rule's conditions, class and counts.
    default : int
        The position of `default_class` among the classes.
    tree : Node
        The pruned tree that the rules came from.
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

    rules: list[Rule]
    default: int
    tree: Node

    @property
    def default_class(self) -> Hashable:
        """The class of a row that no rule covers."""
        return self.classes[self.default]

    @property
    def table(self) -> pd.DataFrame:
        """Each rule's `if`, `then`, `cases`, `errors`, `confidence` and `lift`."""
        text, classes = self._condition_text, self.classes
        rows = [
            (text(r), classes[r.label], r.cases, r.errors, r.confidence, r.lift) for r in self.rules
        ]
        columns = ["if", "then", "cases", "errors", "confidence", "lift"]
        return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="rule"), columns)

    @property
    def _tested(self) -> list[int]:
        return sorted({c.column for rule in self.rules for c in rule.conditions})

    def _classify(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = votes(self.rules, x, len(self.classes))
        uncovered = np.flatnonzero(total.max(axis=1) == 0)
        unsure = uncovered[np.isnan(x[uncovered][:, self._tested]).any(axis=1)]
        total[uncovered, self.default] = 1
        total[unsure] = self.tree.probability(x[unsure])
        number = winners(total, self.default)
        total /= total.sum(axis=1, keepdims=True)
        return number, total

    def _is_unaffected_by_gaps(self, x: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Where no values in the gaps could outvote the class, or undo the default."""
        sure = votes(self.rules, x, len(self.classes))
        rivals = votes(self.rules, x, len(self.classes), gaps_pass=True)
        number, rows = self._classify(x)[0], np.arange(len(x))
        rivals[rows, number] = 0
        is_default = (number == self.default) & ~rivals.any(axis=1)
        is_whole = ~gaps[:, self._tested].any(axis=1)
        return is_whole | is_default | (sure[rows, number] > rivals.max(axis=1))

    def _condition_text(self, rule: Rule) -> str:
        return " and ".join(map(self._interval_text, rule.conditions))

    def _interval_text(self, condition: Interval) -> str:
        name, units = self.schema.names[condition.column], self.schema.units[condition.column]
        units = "" if units in ("", "1") else f" {units}"
        above, up_to = f"{condition.above:.6g}", f"{condition.up_to:.6g}"
        if np.isinf(condition.up_to):
            return f"{name} > {above}{units}"
        if np.isinf(condition.above):
            return f"{name} <= {up_to}{units}"
        return f"{above} < {name} <= {up_to}{units}"

    def _summary(self) -> list[Part]:
        lines = [
            f"Rule {number}: if {self._condition_text(rule)} then {self.classes[rule.label]}\n"
            f"    ({rule.cases} cases, {rule.errors} wrong, confidence {rule.confidence:.3f}, "
            f"lift {rule.lift:.1f})"
            for number, rule in enumerate(self.rules, 1)
        ]
        text = "\n".join([*lines, f"Otherwise: {self.default_class}"])
        return [f"Decision rules: {len(lines)}", text, *self._report_parts()]


@public("x", "y", tables=True)
@shows_progress
def decision_rules(
    x: Features,
    y: Column | xr.DataArray,
    *,
    pruning: float = 0.25,
    min_cases: int = 2,
    max_leaves: int = 256,
    train: float | str = 0.8,
    split: str = "time",
    features: Sequence[str] | None = None,
    time: Column | None = None,
    station: Column | None = None,
    max_rows: int = MAX_ROWS,
    max_missing: int = 0,
    seed: int = 0,
) -> Rules:
    """Describe drought classes by if-then rules, and score them on held-out years.

    An entropy tree is grown, pruned and simplified into rules, as See5 does.

    Parameters
    ----------
    x : DataFrame, array, Dataset or DataArray
        The features: a table with a row for each case, or cubes of any variables and fixed maps.
    y : str, Series, array or DataArray
        The classes: a column or variable of `x` by name, a label for each row, or a cube of labels
        on any grid or at stations.
    pruning : float
        See5's confidence factor, between 0 and 1. A smaller one prunes more.
    min_cases : int
        The fewest rows in a leaf.
    max_leaves : int
        The most leaves before pruning.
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
    Rules
        With their `table`, `predict`, `predict_proba`, `apply` and `evaluate`, and the held-out
        `scores`, `per_class`, `confusion` and `roc`.

    References
    ----------
    Quinlan (1993), C4.5: Programs for Machine Learning.

    Examples
    --------
    >>> import gridrought as gd, pandas as pd
    >>> rain = pd.DataFrame({"total": [40, 250, 90, 310, 180, 120] * 10})
    >>> rules = gd.decision_rules(rain, rain.total.map(lambda mm: "dry" if mm < 150 else "wet"))
    >>> rules.table[["if", "then", "cases"]]  # doctest: +NORMALIZE_WHITESPACE
                    if then  cases
    rule
    1     total <= 120  dry     24
    2      total > 120  wet     24
    """
    if not 0 < check_number("pruning", pruning) < 1:
        raise OptionError(f"pruning={pruning!r} must lie between 0 and 1, such as 0.25.")
    limits = {
        "min_cases": check_count("min_cases", min_cases),
        "max_leaves": check_count("max_leaves", max_leaves, 2),
    }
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
    rows, n_classes = held.training, samples.n_classes
    tree = grow_tree(rows.x, rows.y, n_classes, **limits, confidence=pruning, seed=seed)
    rules, default = rules_of_tree(tree, rows.x, rows.y)
    result = Rules(**held.description, rules=rules, default=default, tree=tree)
    result.report = held.report(result)
    return result
