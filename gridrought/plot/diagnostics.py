"""Figures that judge a method: leakage, features and classifiers."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.errors import InputError, choose
from gridrought.plot import style
from gridrought.plot.style import figure
from gridrought.plot.tables import draw_bars, draw_grid
from gridrought.records.options import check_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gridrought.learning.classify.model import ClassModel
    from gridrought.learning.classify.scores import ClassReport
    from gridrought.learning.integrated.model import IntegratedIndex

_SHARES: dict = {"cmap": "Blues", "vmin": 0, "vmax": 100}


def _row_shares(counts: pd.DataFrame) -> pd.DataFrame:
    shares = 100 * counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
    return shares.rename(index=style.words, columns=style.words)


@figure
def transitions(
    leakage: xr.Dataset,
    *,
    scale: int | None = None,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Where the months of each class move when an index is fitted on the later years too.

    Each row adds up to 100 %. Without a leak, all would lie on the diagonal.

    Parameters
    ----------
    leakage : Dataset
        The result of `gd.leakage`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    References
    ----------
    Mammas and Lekkas (2021), Water 13, 2531.

    Examples
    --------
    >>> import gridrought as gd
    >>> ax = gd.plot.transitions(gd.leakage(gd.sample().pr, scale=12, train=0.75))
    """
    style.expect(leakage, "transitions", "leakage")
    chosen = style.select(leakage[["transitions", "overall_changed"]], scale=scale).compute()
    shares = _row_shares(chosen["transitions"].transpose("train_class", "full_class").to_pandas())
    texts = shares.map(lambda share: f"{share:.0f}" if share >= 1 else "<1" if share else "")
    ax = draw_grid(ax, shares, texts.to_numpy(), **_SHARES)
    ax.set_xlabel(f"Fitted on {leakage.attrs['all_years']} (% of the row)")
    ax.set_ylabel(f"Fitted on {leakage.attrs['training_years']}")
    text = f"{style.index_name(chosen)}: {float(chosen.overall_changed):.1%} change class"
    return style.titled(ax, title, text, leakage)


@figure
def importance(
    result: Any, *, top: int = 25, title: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The weight or importance of each feature, best first.

    Parameters
    ----------
    result : Selection, Classifier or Series
        The result of `gd.select_features` or `gd.train_classifier`, or a weight for each name.
    top : int
        The most features to show.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> place = gd.sample().sel(lat=18.5, lon=20.5, drop=True)
    >>> weather = place[["pr", "pet", "tas", "lst", "ndvi"]]
    >>> ax = gd.plot.importance(gd.select_features(weather, place.sm, method="correlation", k=2))
    """
    chosen = getattr(result, "selected", None) if hasattr(result, "ranking") else None
    if chosen is not None:
        weights = result.ranking.sort_values("rank")["weight"]
    else:
        weights = result if isinstance(result, pd.Series) else getattr(result, "importances", None)
        if weights is None:
            raise InputError("This result has no weights. Pass that of gd.select_features.")
        weights = weights.sort_values(ascending=False)
    weights = weights.iloc[: check_count("top", top)]
    kept = [chosen is None or name in chosen for name in weights.index]
    ax = draw_bars(ax, weights.to_frame(), np.where(kept, style.DISTINCT[0], style.MISSING))
    ax.set_xlabel("Importance" if chosen is None else "Weight (blue: selected)")
    return style.titled(ax, title, "Features, best first")


@figure
def roc(
    model: "ClassModel | ClassReport",
    *,
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The ROC curve of each class against the rest, on held-out rows.

    Parameters
    ----------
    model : Classifier, Rules or ClassReport
        The result of `gd.train_classifier` or `gd.decision_rules`, or of their `evaluate`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> data = gd.sample().isel(lat=slice(18, 22), lon=slice(8, 12))
    >>> spi = gd.spi(data.pr, scale=[1, 3, 6], calibration=(1981, 2010))
    >>> classes = gd.classify(gd.ssi(data.sm, calibration=(1981, 2010)), scheme="usdm")
    >>> trained = gd.train_classifier(spi[5:], classes[5:], model="tree", train=0.75)
    >>> ax = gd.plot.roc(trained)
    """
    style.expect(model, "roc", "train_classifier")
    ax = style.unit_square(ax, "False positive rate", "True positive rate")
    looks = zip(cycle(style.DISTINCT), cycle(style.LINES))
    look_of = dict(zip(model.per_class.index, looks, strict=False))  # alike in every panel
    for name, curve in model.roc.groupby("class", sort=False):
        (colour, line), area = look_of[name], model.per_class["auc"][name]
        label = style.words(name) + (f": AUC {area:.2f}" if legend else "")
        rates = curve["false_positive_rate"], curve["true_positive_rate"]
        ax.plot(*rates, color=colour, linestyle=line, label=label, clip_on=False)
    style.side_legend(ax, legend)
    if not legend:  # a shared legend cannot give each panel's areas
        text = f"Mean AUC {model.per_class['auc'].mean():.2f}"
        ax.text(0.97, 0.04, text, ha="right", size="small")
    return style.titled(ax, title, "ROC on held-out data")


@figure
def confusion(
    model: "ClassModel | ClassReport", *, title: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The confusion matrix on held-out rows: observed classes down, and predicted across.

    Parameters
    ----------
    model : Classifier, Rules or ClassReport
        The result of `gd.train_classifier` or `gd.decision_rules`, or of their `evaluate`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    Examples
    --------
    >>> import gridrought as gd
    >>> data = gd.sample().isel(lat=slice(18, 22), lon=slice(8, 12))
    >>> spi = gd.spi(data.pr, scale=[1, 3, 6], calibration=(1981, 2010))
    >>> classes = gd.classify(gd.ssi(data.sm, calibration=(1981, 2010)), scheme="usdm")
    >>> trained = gd.train_classifier(spi[5:], classes[5:], model="tree", train=0.75)
    >>> ax = gd.plot.confusion(trained)
    """
    style.expect(model, "confusion", "train_classifier")
    texts = model.confusion.map(lambda count: f"{count:,}" if count else "")
    ax = draw_grid(ax, _row_shares(model.confusion), texts.to_numpy(), **_SHARES)
    ax.set(xlabel="Predicted (colour: share of the row)", ylabel="Observed")
    return style.titled(ax, title, "Held-out cases")


@figure
def selections(
    result: "IntegratedIndex",
    *,
    by: str = "method",
    of: str = "index",
    legend: bool = True,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """How often the selectors of an integrated index chose each feature.

    Parameters
    ----------
    result : IntegratedIndex
        The result of `gd.integrated_index`.
    by : str
        Count for each "method" over all zones, or for each "zone" over all methods.
    of : str
        Count each condition "index" over its scales, each "scale", or each "feature" alone.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the figure.

    References
    ----------
    Nikdad et al. (2024), Applied Water Science 14, 125.

    Examples
    --------
    >>> import gridrought as gd
    >>> data = gd.sample().isel(lat=[10, 11], lon=[20, 21])
    >>> result = gd.integrated_index(data, method=["pca", "relieff", "mrmr"], max_rows=200)
    >>> ax = gd.plot.selections(result)
    """
    style.expect(result, "zone_scores", "integrated_index")
    chosen = result.selected["features"].drop("all", level="method", errors="ignore")
    if chosen.empty:
        raise InputError("No features were selected. Give gd.integrated_index a method= but 'all'.")
    offered = result.lags.index.to_series()  # every feature, so that panels have the same colours
    kinds = offered.str.extract(r"(?P<index>.+)_(?P<scale>\d+)").astype({"scale": int})
    kinds = kinds.assign(index=kinds["index"].str.upper(), feature=offered)
    kind = kinds[choose("of", of, list(kinds))]
    picks = chosen.str.split(", ").explode().map(kind)
    groups = picks.index.get_level_values(choose("by", by, ["method", "zone"]))
    shares = 100 * pd.crosstab(groups, picks.to_numpy(), normalize="index")
    shares = shares.reindex(index=groups.unique(), columns=kind.unique(), fill_value=0)
    if of == "feature":  # too many to tell apart by colour
        often = shares.sum().sort_values(ascending=False)
        ax = draw_bars(ax, shares.T.loc[often.index[often > 0]])
    else:
        ax = draw_bars(ax, shares, stacked=True)
    ax.set_xlabel("% of the features selected")
    style.side_legend(ax, legend, "scale in months" if of == "scale" else None)
    return style.titled(ax, title, "How often each is selected", result)
