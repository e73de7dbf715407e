"""The choices that define a forecast, checked once."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, TypeAlias

import numpy as np

from gridrought.errors import OptionError, choose
from gridrought.indices.classes import SCHEMES, Scheme
from gridrought.indices.definition import Index, make_index
from gridrought.records.options import check_count, check_number, check_scales
from gridrought.records.periods import PeriodLike, read_period
from gridrought.records.steps import STEPS_PER_YEAR

INDICES = ("spi", "nspi", "spei", "ssi")
LEARNERS = ("linear", "ridge", "svr", "rf", "knn")
MODELS = ("auto", "conditional", "ensemble", *LEARNERS)
MAX_LEAD_YEARS, MAX_LAGS = 2, 60
QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
SETUPS: dict[str, dict[str, Any]] = {
    "sfax": {
        "target": "index",
        "lags": 0,
        "anomalies": False,
        "scaling": "minmax",
        "predictors": ["pr", "tas", "pet", "sm"],
    }
}


class Estimator(Protocol):
    """A regressor or selector of scikit-learn's kind."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Any: ...

    def get_params(self) -> dict[str, Any]: ...


Model: TypeAlias = str | Estimator
Grid: TypeAlias = Mapping[str, Any]


def _several(name: str, value: Any, high: float, may_be_empty: bool = False) -> tuple[int, ...]:
    values = tuple(
        check_count(name, v, 1, high) for v in (value if np.ndim(value) == 1 else [value])
    )
    if len(set(values)) < len(values) or not (values or may_be_empty):
        raise OptionError(f"{name}={value!r} is empty or repeats a value. List each one once.")
    return values


def _model(name: str, model: Any, allowed: tuple[str, ...]) -> Model:
    if isinstance(model, str):
        return choose(name, model.lower(), allowed)
    methods = ("fit", "predict", "get_params")
    if isinstance(model, type) or not all(hasattr(model, method) for method in methods):
        raise OptionError(
            f"{name}={model!r} is not a model. Give one of {', '.join(allowed)}, or a scikit-learn "
            "regressor such as Ridge(). To use a fitted forecaster, call its forecast method."
        )
    return model


@dataclass
class Settings:
    """`gd.forecast` describes each. A feature left at None takes the default of the target."""

    index: str = "spi"
    scale: int = 1
    lead: int | tuple[int, ...] = 1
    freq: str = "month"
    max_missing: int = 0
    calibration: PeriodLike | None = None
    model: Model = "auto"
    candidates: Sequence[Model] = ()
    tune: bool | Grid = False
    tuning_folds: int | None = None
    target: str = "unknown"
    lags: Any = None  # these three are set below, by the target
    running_means: Any = None
    season: Any = None
    trend: bool = False
    predictor_lags: int = 1
    neighbours: int = 0
    anomalies: bool = True
    scaling: str = "standard"
    outliers: float | None = None
    select: Model | None = None
    k: int = 5
    quantiles: tuple[float, ...] = QUANTILES
    scheme: str = "mckee"
    seed: int = 0
    follow_trend: bool = True
    ensemble_neighbours: int = 2
    index_options: dict[str, Any] = field(default_factory=dict)
    svr_scales_by_all: bool = field(default=False, repr=False)  # see per_cell.SupportVectors

    @classmethod
    def _from_format_1(cls, **fields: Any) -> Self:
        """A forecaster goes on as it was trained. In format 1, only NSPI followed a trend."""
        return cls(**fields, follow_trend=fields["index"] == "nspi", svr_scales_by_all=True)

    def __post_init__(self) -> None:
        self.index = choose("index", str(self.index).lower(), INDICES)
        per_year = STEPS_PER_YEAR[choose("freq", self.freq, STEPS_PER_YEAR)]
        self.scale = check_scales(check_count("scale", self.scale, 1), per_year)[0]
        leads = _several("lead", self.lead, MAX_LEAD_YEARS * per_year)
        self.lead = leads if np.ndim(self.lead) else leads[0]
        if self.calibration is not None:  # as text, which a model file can hold
            self.calibration = str(read_period("calibration", self.calibration))
        self.make_index()
        self._check_model()
        self._check_features(per_year)
        self._check_output()

    def _check_model(self) -> None:
        self.model = _model("model", self.model, MODELS)
        several = isinstance(self.candidates, list | tuple)
        given = self.candidates if several else [self.candidates]
        self.candidates = tuple(_model("candidates", model, LEARNERS) for model in given)
        choose("target", self.target, ["unknown", "index"])
        choose("scaling", self.scaling, ["standard", "minmax"])
        if self.candidates and not self.blends:
            raise OptionError("candidates are what model='auto' blends. Use it, or drop them.")
        if not (
            isinstance(self.tune, bool) or (isinstance(self.tune, Mapping) and not self.blends)
        ):
            raise OptionError(
                f"tune={self.tune!r} is not allowed. Use True, False or, with one learned model, "
                "a grid such as {'C': [0.1, 1]}."
            )
        is_centred = self.blends or self.model in ("ridge", "conditional", "ensemble")
        if is_centred and (self.target, self.scaling) != ("unknown", "standard"):
            raise OptionError(
                f"model={self.model!r} needs target='unknown' and scaling='standard'. For "
                f"{self.target!r} and {self.scaling!r}, name a model: linear, svr, rf or knn."
            )
        if self.tuning_folds is not None:
            check_count("tuning_folds", self.tuning_folds, 1, 50)
        check_count("seed", self.seed, 0, 2**32 - 1)

    def _check_features(self, per_year: int) -> None:
        is_unknown = self.target == "unknown"
        usual_widths = sorted({max(per_year // 4, 2), max(per_year, 2)})
        defaults = {
            "lags": 1 if is_unknown else 6,
            "running_means": usual_widths if is_unknown else (),
            "season": is_unknown and per_year > 1,
        }
        for name, value in defaults.items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        check_count("lags", self.lags, 0, MAX_LAGS)
        check_count("predictor_lags", self.predictor_lags, 1, MAX_LAGS)
        check_count("neighbours", self.neighbours, 0, 50)
        check_count("ensemble_neighbours", self.ensemble_neighbours, 0, 50)
        check_count("k", self.k, 1)
        self.running_means = _several(
            "running_means", self.running_means, 100 * per_year, may_be_empty=True
        )
        for name in ("season", "trend", "anomalies", "follow_trend"):
            choose(name, getattr(self, name), [True, False])
        if self.outliers is not None:
            self.outliers = check_number("outliers", self.outliers, 1)

    def _check_output(self) -> None:
        levels = np.atleast_1d(self.quantiles)
        is_numeric = levels.ndim == 1 and levels.size and levels.dtype.kind == "f"
        if not (is_numeric and ((levels >= 0.001) & (levels <= 0.999)).all()):
            raise OptionError(
                f"quantiles={self.quantiles!r} is not allowed. Use shares from 0.001 to 0.999."
            )
        self.quantiles = tuple(np.unique(levels).tolist())
        fitting = [name for name, s in SCHEMES.items() if s.neutral == 0 and not s.dry_is_high]
        self.scheme = choose("scheme", str(self.scheme).lower(), fitting)

    def make_index(self) -> Index:
        return make_index(self.index, **self.index_options)

    @property
    def leads(self) -> tuple[int, ...]:
        return self.lead if isinstance(self.lead, tuple) else (self.lead,)

    @property
    def has_lead_dim(self) -> bool:
        return isinstance(self.lead, tuple)

    @property
    def classes(self) -> Scheme:
        return SCHEMES[self.scheme]

    @property
    def blends(self) -> bool:
        return isinstance(self.model, str) and self.model == "auto"

    @property
    def learns(self) -> bool:
        return not (isinstance(self.model, str) and self.model in ("conditional", "ensemble"))

    @property
    def takes_runs(self) -> bool:
        """Whether the model can use an ensemble."""
        return self.target == "unknown" and (self.learns or self.model == "ensemble")

    @property
    def reach(self) -> int:
        """The number of steps up to the origin that a forecast reads."""
        known = self.scale - min(self.leads)
        lags = self.lags + (self.scale - 1 if self.target == "index" else 0)
        return max(known, lags, self.predictor_lags, *self.running_means) if self.learns else known

    def unknown_steps(self, lead: int) -> int:
        return min(lead, self.scale)

    @property
    def unknown_windows(self) -> list[range]:
        """For each lead, the steps after the origin that are in the index's window."""
        return [range(lead - self.unknown_steps(lead) + 1, lead + 1) for lead in self.leads]

    @property
    def attrs(self) -> dict[str, Any]:
        """The choices that bear on the result, as NetCDF can hold them."""
        skipped = {"index_options", "calibration", "quantiles", "lead", "ensemble_neighbours"}
        names = [f.name for f in dataclasses.fields(self) if f.repr and f.name not in skipped]
        if not self.learns:
            names = ["index", "scale", "freq", "model", "scheme", "follow_trend"]
        values = {name: getattr(self, name) for name in names}
        return {
            name: value if type(value) in (int, float) else " ".join(str(value).split())
            for name, value in values.items()
        }
