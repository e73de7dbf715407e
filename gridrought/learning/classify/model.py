"""What classifiers and rules share: held-out scores, and predictions for tables and cubes."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.display import Part, Summary
from gridrought.errors import InputError
from gridrought.learning.classify.scores import ClassReport, class_report
from gridrought.learning.columns import Column
from gridrought.learning.labels import Classes
from gridrought.learning.samples import Samples, read_samples
from gridrought.learning.schema import Features, Schema, as_cubes, as_frame
from gridrought.records.inputs import public
from gridrought.records.provenance import provenance
from gridrought.records.timeaxis import time_dim

CLASS_DIM = "drought_class"
MAX_SCORED_ROWS = 10**6


@dataclass(repr=False, eq=False, kw_only=True)
class ClassModel(Summary):
    """`report` scores the held-out rows; `scores`, `per_class`, `confusion` and `roc` are its.

    `fitted_through` is the last day that training saw, where the rows had dates.
    """

    schema: Schema
    labels: Classes
    majority: int
    report: ClassReport | None = None
    training: str = ""
    fitted_through: str | None = None

    def _classify(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's position among the classes, and its probability of each."""
        raise NotImplementedError

    def _is_unaffected_by_gaps(self, x: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Which rows have a class that owes nothing to the values marked in `gaps`."""
        raise NotImplementedError

    def _count_gaps(self, x: np.ndarray) -> None:
        """Tell the user of missing features that the model will fill in."""

    @property
    def classes(self) -> list[Hashable]:
        """The names of the classes."""
        return list(self.labels.names)

    def _reported(self, name: str) -> pd.DataFrame:
        if self.report is None:
            raise InputError("With train=1 no rows were held out. Score others with evaluate().")
        return getattr(self.report, name)

    @property
    def scores(self) -> pd.DataFrame:
        """Held-out accuracy, precision, recall, F1 and kappa, beside what needs no model."""
        return self._reported("scores")

    @property
    def per_class(self) -> pd.DataFrame:
        """Held-out precision, recall, F1 and area under the ROC curve of each class."""
        return self._reported("per_class")

    @property
    def confusion(self) -> pd.DataFrame:
        """Held-out rows by observed class, down, and predicted class, across."""
        return self._reported("confusion")

    @property
    def roc(self) -> pd.DataFrame:
        """The held-out ROC curve of each class against the rest, as a long table."""
        return self._reported("roc")

    def _report_parts(self) -> list[Part]:
        scores = ["No rows were held out."] if self.report is None else self.report._summary()
        return [self.training, *scores] if self.training else [*scores]

    @public("x", tables=True)
    def predict(self, x: Features) -> Any:
        """Give the class of each row of a table, or of each step and cell.

        A row without any feature has no class. A cube has none wherever the class would depend
        on a missing value of a feature that varies in time.

        Parameters
        ----------
        x : DataFrame, array, Dataset or DataArray
            The features, under the names of training: a table, or cubes.

        Returns
        -------
        Series or DataArray
            The names of the classes; for cubes, their numbers with CF flags. Lazy if `x` is.
        """
        if (cubes := as_cubes(x)) is not None:
            return self._map(cubes, ["predicted"])["predicted"].rename(CLASS_DIM)
        return self.apply(x)["predicted"].rename(CLASS_DIM)

    @public("x", tables=True)
    def predict_proba(self, x: Features) -> Any:
        """Give the probability of each class.

        Parameters
        ----------
        x : DataFrame, array, Dataset or DataArray
            The features, under the names of training: a table, or cubes.

        Returns
        -------
        DataFrame or DataArray
            A column for each class; for cubes, a `drought_class` dimension. Lazy if `x` is.
        """
        if (cubes := as_cubes(x)) is not None:
            return self._map(cubes, ["probability"])["probability"]
        return self.apply(x).iloc[:, 1:].set_axis(self.classes, axis=1)

    @public("x", tables=True)
    def apply(self, x: Features) -> Any:
        """Give the classes and their probabilities from one pass.

        Parameters
        ----------
        x : DataFrame, array, Dataset or DataArray
            The features, under the names of training: a table, or cubes.

        Returns
        -------
        DataFrame or Dataset
            `predicted`, and a `probability_*` column for each class; for cubes, `probability`.
        """
        if (cubes := as_cubes(x)) is not None:
            return self._map(cubes, ["predicted", "probability"])
        frame = as_frame(x)
        rows = self.schema.rows(frame)
        self._count_gaps(rows)
        number, probability = self._classify_known(rows)
        names = [f"probability_{name}" for name in self.classes]
        table = pd.DataFrame(probability, frame.index, names)
        table.insert(0, "predicted", pd.Series(self.classes).reindex(number).to_numpy())
        table.attrs = provenance(xr.Dataset(attrs=frame.attrs), fitted=self.fitted_through)
        return table

    @public("x", "y", tables=True)
    def evaluate(
        self,
        x: Features,
        y: Column | xr.DataArray,
        *,
        time: Column | None = None,
        station: Column | None = None,
    ) -> ClassReport:
        """Score the model on other data, or on a seeded draw of up to a million of its rows.

        Parameters
        ----------
        x : DataFrame, array, Dataset or DataArray
            The features, under the names of training: a table, or cubes.
        y : str, Series, array or DataArray
            The true classes, given as for training.
        time, station : str, optional
            A table's columns of times and of places, if their names do not tell.

        Returns
        -------
        ClassReport
            With the tables `scores`, `per_class`, `confusion` and `roc`.
        """
        samples = read_samples(
            x,
            y,
            time=time,
            station=station,
            schema=self.schema,
            max_rows=MAX_SCORED_ROWS,
            classes=True,
        )
        self._count_gaps(samples.x)
        assert samples.classes is not None
        names, positions = self.classes, []
        for value, name in zip(samples.classes.values, samples.classes.names, strict=True):
            position = self.labels.position_of(value, name)
            if position is None:  # a class that training did not see
                position = len(names)
                names.append(name)
            positions.append(position)
        own = np.array([*positions, -1])
        samples = replace(samples, y=own[samples.y], previous=own[samples.previous])
        text = f"{len(samples.y):,} rows" + (f", from {samples.draw}" if samples.draw else "")
        return self._score(text, samples, names)

    def _score(self, text: str, samples: Samples, names: list[Hashable]) -> ClassReport:
        number, probability = self._classify(samples.x)
        probability = np.pad(probability, [(0, 0), (0, len(names) - probability.shape[1])])
        predictions = {
            "model": number,
            "majority class": np.full(len(number), self.majority),
            "last known class": samples.previous,
        }
        return class_report(text, samples.y, predictions, probability, names)

    def _classify_known(self, x: np.ndarray, is_map: bool = False) -> tuple[np.ndarray, np.ndarray]:
        missing = np.isnan(x)
        known = ~missing.all(axis=1)
        if is_map:
            # A usual value in place of the month's weather would be drawn as "no drought".
            gaps = missing & [name not in self.schema.fixed for name in self.schema.names]
            doubtful = known & gaps.any(axis=1)
            if doubtful.any():
                known[doubtful] = self._is_unaffected_by_gaps(x[doubtful], gaps[doubtful])
            if self.schema.fixed:
                self._count_gaps(x[known & missing.any(axis=1)])
        if len(x) and known.all():
            return self._classify(x)
        number = np.full(len(x), -1)
        probability = np.full((len(x), len(self.classes)), np.nan, order="F")
        if known.any():
            number[known], probability[known] = self._classify(x.T.compress(known, 1).T)
        return number, probability

    def _map(self, data: xr.Dataset, wanted: list[str]) -> xr.Dataset:
        cubes, dim = self.schema.cubes(data), time_dim(data)
        steps = {dim: cubes.sizes[dim]}
        attrs = provenance(data, *cubes.values(), fitted=self.fitted_through)
        outputs = {
            "predicted": Output(steps, attrs=self.labels.attrs | attrs),
            "probability": Output(
                steps | {CLASS_DIM: len(self.classes)},
                attrs={"long_name": "Probability of each drought class", "units": "1"} | attrs,
            ),
        }
        result = self.schema.map_rows(cubes, self._classify_tiles, {n: outputs[n] for n in wanted})
        if CLASS_DIM in result.dims:
            result = result.assign_coords({CLASS_DIM: self.classes})
        return result.assign_attrs(attrs)

    def _classify_tiles(self, x: np.ndarray) -> Tiles:
        shape = x.shape[:-1]
        number, probability = self._classify_known(x.reshape(-1, x.shape[-1]), is_map=True)
        return {
            "predicted": np.append(self.labels.codes, np.nan)[number].reshape(shape),
            "probability": probability.reshape(*shape, -1).swapaxes(-1, -2),
        }
