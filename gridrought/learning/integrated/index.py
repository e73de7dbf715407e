"""`integrated_index`: condition indices, selected and combined by SVR (Nikdad et al. 2024)."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from gridrought.cube.progress import shows_progress
from gridrought.cube.tally import count, uncounted
from gridrought.errors import OptionError, choose, warn
from gridrought.learning.integrated.model import IntegratedIndex
from gridrought.learning.integrated.panel import calibration_noted
from gridrought.learning.integrated.report import compare, composites
from gridrought.learning.integrated.sources import Sources
from gridrought.learning.integrated.target import TARGETS, lag_table
from gridrought.learning.integrated.training import TrainingData, prepare
from gridrought.learning.integrated.zones import ZoneTrainer, best_of, selection_tables
from gridrought.records.inputs import public
from gridrought.records.options import check_scales


@public("data", "target", "gauges")
@shows_progress
def integrated_index(
    data: xr.Dataset | Mapping[str, xr.Dataset],
    target: xr.Dataset | xr.DataArray | None = None,
    *,
    zones: str | os.PathLike[str] | xr.DataArray | None = None,
    index: str = "spei",
    scale: int = 3,
    method: str | Sequence[str] | None = None,
    k: int = 5,
    model: str = "svr",
    scales: Sequence[int] = (1, 3, 6, 9, 12),
    standardize: bool = True,
    match_quantiles: bool = True,
    train: float | str = 0.8,
    split: str = "time",
    gauges: xr.Dataset | None = None,
    merge: str = "smm",
    max_rows: int = 2000,
    max_missing: int = 0,
    seed: int = 0,
) -> IntegratedIndex:
    """Learn a drought index from PCI, TCI, PETCI, SMCI and VCI at several `scales`, and map it.

    Parameters
    ----------
    data : Dataset, or dict of Datasets
        Any of `pr`, `lst` or `tas`, `pet`, `sm` and `ndvi`; or several products by name, to merge.
    target : Dataset or DataArray, optional
        Observations at gauges or on any grid, from which `index` is computed; or a finished index,
        calibrated on the training years. By default `data` itself.
    zones : str, DataArray or polygons, optional
        A model for each zone: "aridity", "pixel", or labels or polygons as for `zonal_mean`.
    index : str
        The target: "spei", "spi", "ssi", or "auto" for the candidate closest to the features.
    scale : int
        The months in the target's window.
    method : str or list of str, optional
        Selectors of `k` features, or "all" for none. Each zone keeps the one that validates best.
        By default "all", "pca", "relieff", "mrmr", "nca" and "osprey"; by pixel, "relieff".
    k : int
        How many features a selector keeps.
    model : str
        "svr", or "lssvr" for the least-squares kind.
    scales : list of int
        The months in the features' windows.
    standardize : bool
        Give each feature mean 0 and deviation 1 in every cell and calendar month. Nikdad et al.
        (2024) do not.
    match_quantiles : bool
        Give the index the target's distribution in training, so that each class is as frequent.
        Without it, as in Nikdad et al. (2024), the error is smaller but droughts are too rare.
    train : float or str
        The share of the months, or of the places, to train on; or the last year or month of
        training, such as "2012". The rest is held out for the scores.
    split : str
        "time" holds out the last years, and "station" a seeded draw of the places.
    gauges : Dataset, optional
        The gauges against which products are merged. By default those of `target`.
    merge : str
        How they are merged: "smm", "ssp", "smt" or "blend".
    max_rows : int
        The most rows of a zone that a model is fitted on.

    Returns
    -------
    IntegratedIndex
        With the lazy map `index` (time and the cells of `data`), `predict` for other data, and
        the tables `scores`, `zone_scores`, `events`, `selected`, `weights`, `targets` and `lags`.

    References
    ----------
    Nikdad et al. (2024), Applied Water Science 14, 125.

    Examples
    --------
    >>> import gridrought as gd
    >>> data = gd.sample().isel(lat=[10, 11], lon=[20, 21])
    >>> result = gd.integrated_index(data, method="relieff", max_rows=400)
    >>> result.index.dims, bool(result.scores.rmse["integrated"] < result.scores.rmse["vhi"])
    (('time', 'lat', 'lon'), True)
    """
    by_pixel = isinstance(zones, str) and zones == "pixel"
    trainer = ZoneTrainer.of(method, k, model, match_quantiles, max_rows, seed, by_pixel)
    scales, (scale,) = check_scales(scales, 12), check_scales([scale], 12)
    choose("index", index, [*TARGETS, "auto"])
    if choose("split", split, ["time", "station"]) == "station" and by_pixel:
        raise OptionError("A held-out pixel would have no model. Use split='time' or other zones.")
    sources = Sources.of(data, target, gauges, max_missing)
    if merge != "smm" and not sources.products:
        warn(f"merge={merge!r} has no effect without gauges, or more products.")
    training = prepare(
        sources,
        zones=zones,
        scales=scales,
        standardize=choose("standardize", standardize, [True, False]),
        train=train,
        split=split,
        merge=merge,
        max_missing=max_missing,
        seed=seed,
    )
    with calibration_noted():
        return _trained(training, trainer, index, scale, is_zoned=zones is not None)


def _trained(
    training: TrainingData, trainer: ZoneTrainer, index: str, scale: int, is_zoned: bool
) -> IntegratedIndex:
    target, ranked = training.target(index, scale)
    panel, values = training.panel, training.panel.values_of(target)
    count(
        np.isnan(values).all(axis=0).sum(),
        "Places where the target could not be computed, as from too few years, were left out: {n}.",
    )
    fits = trainer.fit(panel, values, training.zone_names)
    candidates = {"integrated": [best_of(own) for own in fits]}
    if len(trainer.methods) > 1:
        for n, name in enumerate(trainer.methods):
            candidates[f"{trainer.model} on {name}"] = [own[n] if own else None for own in fits]
    features, scale = training.features, int(target.attrs.get("scale", scale))
    with uncounted():
        fixed = composites(training.at_sites, scale, features.calibration, features.max_missing)
    return IntegratedIndex(
        models=candidates["integrated"],
        zones=training.zone_map if is_zoned else None,
        features=training.features,
        attrs=_attrs(target, training, trainer),
        targets=ranked,
        lags=lag_table(panel, values),
        **selection_tables(fits, training.zone_names, panel.names),
        **compare(
            candidates, fixed, target, values, panel, training.zone_names, trainer.match_quantiles
        ),
        notes=training.notes,
        data=training.data,
    )


def _attrs(target: xr.DataArray, training: TrainingData, trainer: ZoneTrainer) -> dict[str, Any]:
    label = str(target.attrs.get("index", target.name or "the target"))
    label = f"{label.upper()}-{target.attrs['scale']}" if "scale" in target.attrs else label
    return {
        **{
            name: target.attrs[name]
            for name in ("scale", "scheme", "units")
            if name in target.attrs
        },
        **training.attrs,
        "long_name": f"Integrated drought index, fitted to {label}",
        "index": "integrated_index",
        "target": label,
        "model": trainer.model,
        "method": ", ".join(trainer.methods),
        "k": trainer.k,
        "standardize": str(training.features.standardize),
        "match_quantiles": str(trainer.match_quantiles),
        "seed": trainer.seed,
        "freq": "month",
        "calibration": str(training.features.calibration),
        "references": "Nikdad et al. (2024)",
    }
