"""The named models: their default settings, their grids, and the learner that runs each."""

import itertools
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from gridrought.errors import OptionError, choose
from gridrought.forecasting.features import FeatureSet
from gridrought.forecasting.learners import Candidate, Learner, Linear, NearestRows
from gridrought.forecasting.per_cell import Forest, Regressor, SupportVectors
from gridrought.forecasting.settings import Settings
from gridrought.learning import forest
from gridrought.learning.radial import SVRSettings
from gridrought.records.options import check_count

MAX_CANDIDATES = 200
_FOREST = {"n_estimators": 100, "max_depth": None, "min_samples_split": 2}
# The index is easy to predict, and takes scikit-learn's defaults. The unknown steps are mostly
# noise, which those defaults would copy.
DEFAULTS: dict[str, dict[str, dict[str, Any]]] = {
    "index": {
        "svr": {"gamma": "scale", "C": 1.0, "epsilon": 0.1},
        "knn": {"n_neighbors": 5},
        "rf": _FOREST | {"min_samples_leaf": 1, "max_features": 1.0},
    },
    "unknown": {
        "svr": {"gamma": "scale", "C": 0.1, "epsilon": 0.5},
        "knn": {"n_neighbors": 50},
        "rf": _FOREST | {"min_samples_leaf": 20, "max_features": 0.5},
    },
}
GRIDS: dict[str, dict[str, dict[str, list[Any]]]] = {
    "index": {
        "svr": {"gamma": ["scale", 0.03], "C": [0.3, 1.0, 3.0]},
        "knn": {"n_neighbors": [3, 5, 10, 20]},
        "rf": {"max_depth": [3, 5, 8, None]},
    },
    "unknown": {
        "svr": {"gamma": ["scale", 0.03], "C": [0.03, 0.2, 1.0]},
        "knn": {"n_neighbors": [10, 25, 50, 100]},
        "rf": {"max_depth": [1, 2, 4, None], "min_samples_leaf": [10]},
    },
}


def _candidates(defaults: Mapping[str, Any], grid: Mapping[str, Any]) -> list[Candidate]:
    axes = {name: [value] for name, value in defaults.items()}
    for name, values in grid.items():
        axes[name] = list(values) if isinstance(values, list | tuple | np.ndarray) else [values]
    count = int(np.prod([float(len(values)) for values in axes.values()]))
    if not 0 < count <= MAX_CANDIDATES:
        raise OptionError(f"tune has {count} combinations. Give from 1 to {MAX_CANDIDATES}.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _ridge(features: FeatureSet, grid: Any) -> Linear:
    """Nested sets of terms: lags and predictors, then the rest, then each varying with the season.

    Features and target are centred, so there is no intercept.
    """
    count, plain = len(features.names), features.unseasonal
    pairs = [(column, -1) for column in range(plain)]
    pairs += [(column, wave) for column in range(plain) for wave in range(plain, count)]
    leading = features.leading or plain
    if isinstance(grid, Mapping):
        for name in grid:
            choose("ridge's tuned setting", name, ["alpha"])
        candidates = _candidates({"terms": len(pairs), "alpha": 100.0}, grid)
    else:
        wanted = [(leading, 3), (leading, 300), (plain, 3), (plain, 600)]
        wanted += [(len(pairs), 10), (len(pairs), 150), (len(pairs), 1000)]
        candidates = [{"terms": n, "alpha": float(alpha)} for n, alpha in dict.fromkeys(wanted)]
    return Linear("ridge", candidates, np.array(pairs))


def _seeded(model: Any, seed: int) -> Any:
    from sklearn.base import clone

    unseeded = [
        n for n, v in model.get_params().items() if n.endswith("random_state") and v is None
    ]
    return clone(model).set_params(**dict.fromkeys(unseeded, seed))


def _checked_on_trial_data(learner: Learner, columns: int) -> Learner:
    """Refuse bad settings now: inside a cell, they would pass for bad data."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, columns))
    for candidate in learner.candidates:
        try:
            with warnings.catch_warnings(action="ignore"):
                learner.fit_rows(candidate, x, x.sum(axis=1) / columns).predict(x[:2])
        except (ValueError, TypeError) as error:
            raise OptionError(
                f"{learner.name} with {candidate or 'its settings'} fails on trial data: {error} "
                "Give a regressor and settings that scikit-learn accepts."
            ) from error
    return learner


def _svr_knn_or_forest(name: str, features: FeatureSet) -> Learner:
    settings = features.settings
    defaults, tune = DEFAULTS[settings.target][name], settings.tune
    usual = GRIDS[settings.target][name] if tune else {}
    grid = tune if isinstance(tune, Mapping) else usual
    for option in grid:
        choose(f"{name}'s tuned setting", option, defaults)
    candidates = _candidates(defaults, grid)
    if name == "svr":
        each = [SVRSettings(**candidate) for candidate in candidates]
        return SupportVectors(name, candidates, each, settings.svr_scales_by_all)
    if name == "knn":
        for candidate in candidates:
            check_count("n_neighbors", candidate["n_neighbors"])
        return NearestRows(name, candidates)
    forests = [forest.ForestSettings(**candidate) for candidate in candidates]
    if len(features.steps) > forest.MAX_ROWS:
        from sklearn.ensemble import RandomForestRegressor

        return Regressor(name, candidates, RandomForestRegressor(random_state=settings.seed))
    return Forest(name, candidates, forests, settings.seed)


def _learner(model: Any, features: FeatureSet) -> Learner:
    settings, columns = features.settings, len(features.names)
    grid = settings.tune if isinstance(settings.tune, Mapping) else {}
    if not isinstance(model, str):
        if settings.tune is True and not settings.blends:
            raise OptionError(
                f"tune=True knows no grid for {type(model).__name__}. Give one, such as "
                "tune={'alpha': [0.1, 1]}."
            )
        seeded = _seeded(model, settings.seed)
        return _checked_on_trial_data(
            Regressor(type(model).__name__, _candidates({}, grid), seeded), columns
        )
    if model == "linear":
        if grid:
            raise OptionError(f"model='linear' has no {next(iter(grid))!r}. Use 'ridge'.")
        pairs = np.array([(column, -1) for column in range(-1, columns)])
        return Linear(model, [{"terms": columns + 1, "alpha": 0.0}], pairs)
    if model == "ridge":
        learner = _ridge(features, settings.tune)
        return _checked_on_trial_data(learner, columns) if grid else learner
    return _svr_knn_or_forest(model, features)


def make_learners(features: FeatureSet) -> list[Learner]:
    settings = features.settings
    models = ["ridge", *settings.candidates] if settings.blends else [settings.model]
    unique = {model if isinstance(model, str) else id(model): model for model in models}
    return [_learner(model, features) for model in unique.values()]


def make_feature_selector(settings: Settings) -> Any:
    """The unfitted selector, or None."""
    if settings.select is None:
        return None
    if isinstance(settings.select, str):
        from gridrought.learning.selectors import SELECTORS, make_selector

        method = choose("select", settings.select.lower(), SELECTORS)
        return make_selector(method, k=settings.k, seed=settings.seed)
    if isinstance(settings.select, type) or not hasattr(settings.select, "get_support"):
        raise OptionError(
            f"select={settings.select!r} is not a selector. Give a name such as 'mrmr', or a "
            "scikit-learn selector such as SelectKBest(f_regression, k=3)."
        )
    return _seeded(settings.select, settings.seed)
