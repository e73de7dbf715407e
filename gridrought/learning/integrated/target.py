"""The target of the integrated index: which to take, and whether features should be lagged."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.errors import InputError, listed
from gridrought.indices.definition import make_index
from gridrought.indices.fitting import Timing, compute_index
from gridrought.learning.integrated.panel import Panel
from gridrought.records.options import Scale
from gridrought.records.periods import Period

TARGETS = ("spei", "spi", "ssi")
MAX_LAG = 12


def computable(data: xr.Dataset, names: Sequence[str]) -> list[str]:
    """Those of the indices whose variables `data` has."""
    return [n for n in names if all(data.keys() & set(either) for either in make_index(n).inputs)]


def target_inputs(observed: xr.Dataset) -> xr.Dataset:
    """The variables from which targets can be made."""
    names = computable(observed, TARGETS)
    if not names:
        raise InputError(
            f"The target holds {listed(list(observed.data_vars))}. Give observations of pr, pr and "
            "pet, or sm, or one finished index as a DataArray."
        )
    usable = [
        variable for name in names for either in make_index(name).inputs for variable in either
    ]
    return observed[[variable for variable in dict.fromkeys(usable) if variable in observed]]


def index_of(
    data: xr.Dataset, name: str, scale: Scale, period: Period, max_missing: int, **options: str
) -> xr.DataArray:
    index = make_index(name, **options)
    return compute_index(
        index, data, timing=Timing(scale, period, "month", max_missing), dtype="float32"
    )


def rank_targets(
    observed: xr.Dataset, panel: Panel, scales: Sequence[int], period: Period, max_missing: int
) -> pd.DataFrame:
    """Nonparametric indices, by their mean correlation with the features in training."""
    rows = {}
    for name in computable(observed, TARGETS):
        candidates = index_of(
            observed, name, list(scales), period, max_missing, distribution="empirical"
        )
        for scale in scales:
            r = panel.correlations(panel.values_of(candidates.sel(scale=scale))).dropna()
            if len(r):
                rows[name, scale] = r.mean(), r.max(), r.idxmax()
    if not rows:
        raise InputError(
            f"No target can be fitted in {period}: a site needs about ten years of values there. "
            "Give longer observations, or a finished index."
        )
    index = pd.MultiIndex.from_tuples(list(rows), names=["index", "scale"])
    table = pd.DataFrame(list(rows.values()), index, ["mean_r", "best_r", "best_feature"])
    return table.sort_values("mean_r", ascending=False)


def lag_table(panel: Panel, target: np.ndarray) -> pd.DataFrame:
    """The correlation of the target with each feature, 0 to 12 months earlier."""
    lags = {lag: panel.correlations(target, lag) for lag in range(MAX_LAG + 1)}
    return pd.DataFrame(lags).rename_axis(columns="lag")
