"""Options that many functions share, described once, and the reading of a Parameters section.

Only the standard library is imported, so that a command's help can use this and stay quick.
"""

import inspect
import re
import textwrap
from collections.abc import Iterable

_SECTION = re.compile(r"^Parameters\n-+\n(.*?)(?=^\w[\w ]*\n-{3,}$|\Z)", re.MULTILINE | re.DOTALL)
_ENTRY = re.compile(r"^(\S[^:\n]*?)(?: : (.*))?\n((?:(?: .*)?\n)*)", re.MULTILINE)

_SHARED = """
scale : int or list of int
    Steps in a window, up to ten years. A list adds a `scale` dimension after time.
calibration : period, optional
    The years, months or dates of the fit, such as (1991, 2020). By default the whole record.
freq : str
    The step: "month", "dekad", "week", "pentad", "day" or "year". Finer data is summed or
    averaged to it.
max_missing : int
    How many values of finer data a step may lack, such as days of a month. Totals are scaled up
    to the whole step.
pool : str, optional
    A dimension of ensemble members, all of which then give one fit. By default each has its own.
dtype : str
    The type of the result: "float32" or "float64".
distribution : str or list of str
    "gamma", "pe3", "glo", "gev", "gno", "gpa", "lognormal", "normal" or "empirical". "best", or a
    list, chooses for each cell and calendar month by goodness of fit.
method : str, optional
    For the gamma: "mle" (the default), "thom" or "lmoments".
zeros : str
    With a share q of zero totals, "center" gives a zero the probability q / 2, and "upper" q.
trace : float
    Rain of up to this many mm in a step is zero.
clip : float or None
    The largest size of the index. None means 8.2.
scheme : str or dict, optional
    The drought classes: "mckee", "usdm", "eddi", "palmer", "palmer_z", "idmi", "vhi", "sdci" or
    "midi". By default those that the attributes of the index name. Or your own limits: the dry
    ones, the normal value, and any wet ones, such as {"alert": -1.5, "watch": -0.5, "normal": 0}.
seed : int
    Fixes every random draw, so that a run can be repeated.
"""

# Those that say what an event is, besides its `threshold` and `pool`.
_SHARED += """
min_duration : int, optional
    The steps that an event must last. By default one window of the index, but at least three steps
    and at most three months; one step under McKee's rule.
rule : str
    "threshold": an event lasts while the data is beyond the threshold. "mckee": it lasts while the
    index is beyond `recovery`, and must reach the threshold.
recovery : float, optional
    Where an event ends under McKee's rule. By default at normal: 0 for SPI.
pool_volume : float, optional
    Join runs only if the surplus between them is under this share of the volume so far, say 0.1.
smooth : int
    Find events in the centred mean of this odd number of steps.
side : str
    "dry", or "wet" for events on the other side. Without a scheme, dry is below the threshold.
seasons : str
    For a percentile: "month" fits each calendar month, "smooth" joins those levels by straight
    lines, and "none" fits one level for the whole year.
"""

# Those of `forecast`, `backtest` and `fit_forecaster`.
_SHARED += """
lead : int or list of int
    Steps after the origin, up to two years. A single number leaves out the `lead` dimension.
model : str, regressor or a list
    "conditional" adds each training year's values for the unknown steps to the known ones. "auto"
    blends that with ridge regressions and any `candidates`. One model alone is "linear", "ridge",
    "svr", "rf", "knn" or a scikit-learn regressor. "ensemble" is the calibrated ensemble alone. In
    a forecast or a backtest, a list adds a `model` dimension.
ensemble : Dataset, path or dict, optional
    Hindcasts and runs of a seasonal model, as `gd.open_ensemble` takes or returns them; or of
    several, by name. Each is regridded, and calibrated on the training years.
ensemble_neighbours : int
    The skill of an ensemble is measured over the cells within this many of each.
follow_trend : bool
    Move each training year to the climate of the target year, by the part of the trend that
    exceeds chance.
predictors : str, path, list, dict, Dataset or DataFrame, optional
    Further variables to learn from, of any kind: names in the data, cubes and dated series, or
    files of them, such as a table of the ONI.
quantiles : list of float
    The levels of the forecast's quantiles, from 0.001 to 0.999.
setup : str, optional
    "sfax" is the design of Bouaziz et al. (2025): the index from last month's pr, tas, pet and
    sm, scaled to 0-1.
target : str, optional
    What is learned: the total of the "unknown" steps (the default), or the "index" itself.
candidates : list of str or regressors
    More models for "auto" to blend, such as "svr" and "knn".
tune : bool or dict
    Search the model's usual grid, or the one given, such as {"C": [0.1, 1]}.
tuning_folds : int, optional
    The blocks of the training period on which candidates are compared. By default 5 for linear
    models, otherwise 3, or 1 if there is nothing to choose.
lags : int, optional
    Lags of the cell's own anomaly, by default 1; or of the index if that is the target, 6.
running_means : list of int, optional
    Widths in steps of running means of that anomaly. By default 3 and 12 months, or none if the
    target is the index.
season : bool, optional
    Whether the time of year is a feature. By default it is, unless the target is the index.
trend : bool
    Whether time itself is a feature.
predictor_lags : int
    Lags of each predictor.
neighbours : int
    Add the mean of the first input within this many cells as a predictor.
anomalies : bool, optional
    Whether the seasons are taken out of predictors. By default they are.
scaling : str, optional
    How features are scaled: "standard" (the default) or "minmax".
outliers : float, optional
    Skip training rows beyond this many standard deviations.
select : str or selector, optional
    A feature selector, such as "mrmr" or one of scikit-learn's, which is refitted in every fold.
k : int
    The number of features that the selector keeps.
mean, spread : str or list of str, optional
    For NSPI: what the log mean and the log coefficient of variation follow, as in `gd.nspi`.
criterion : str
    For NSPI: "aic" or "bic", to choose among several such models.
extrapolate : bool
    For NSPI: follow the fitted trend beyond the calibration period.
spline_df : int
    For NSPI: the degrees of freedom of a spline.
"""


def _entries(section: str) -> dict[str, tuple[str, str]]:
    return {
        name.strip(" *"): (kind, textwrap.dedent(text).strip())
        for names, kind, text in _ENTRY.findall(section + "\n")
        for name in names.split(",")
    }


def parameters_of(docstring: str, names: Iterable[str]) -> dict[str, tuple[str, str]]:
    """The type and description of each of `names`: from the docstring, or else the shared one.

    >>> parameters_of("Dry days.", ["trace"])
    {'trace': ('float', 'Rain of up to this many mm in a step is zero.')}
    """
    section = _SECTION.search(inspect.cleandoc(docstring) + "\n")
    known = _entries(_SHARED) | _entries(section[1] if section else "")
    return {name: known[name] for name in names if name in known}


def with_shared_options(docstring: str, signature: inspect.Signature) -> str:
    """`docstring` with a Parameters section that has the shared options too, in their order."""
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    lines = ["Parameters", "----------"]
    for name, (kind, text) in parameters_of(docstring, signature.parameters).items():
        label = stars.get(signature.parameters[name].kind, "") + name  # type: ignore[call-overload]
        lines += [f"{label} : {kind}" if kind else label, textwrap.indent(text, "    ")]
    section = "\n".join(lines) + "\n\n"
    return _SECTION.sub(lambda _: section, inspect.cleandoc(docstring) + "\n").rstrip()
