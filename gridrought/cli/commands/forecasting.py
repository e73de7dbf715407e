"""Forecasts, their tests and triggers, the rain needed, and the leakage audit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import gridrought as gd
from gridrought.cli.cluster import Computing
from gridrought.cli.declaring import FORECASTS, Keywords, Options, OptionsOf, command
from gridrought.cli.inputs import Files, IndexOptions, Pet, Reading
from gridrought.cli.outputs import Destination, Overwrite, output_option, refuse_existing
from gridrought.cli.values import pairs, parse
from gridrought.errors import InputError, OptionError, choose
from gridrought.signatures import Kind

_SETTING = [Kind(name) for name in ("none", "int", "float", "str")]
_READERS = {
    "zones": lambda text: True if text == "all" else text,
    "running_means": lambda text: () if text == "none" else list(map(int, text.split(","))),
}


Ensemble = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILES",
        help="Hindcasts and runs of a seasonal model: a file, folder or quoted pattern. Repeat it "
        "for more files, and write NAME=FILES for several models.",
    ),
]
Backtest = Annotated[str, typer.Argument(metavar="BACKTEST", help="A .nc or .zarr from backtest.")]


def _ensembles(items: list[str] | None) -> Keywords:
    models: dict[str, list[str]] = {}
    for item in items or ():
        name, equals, files = item.partition("=")
        is_named = equals and re.fullmatch(r"[\w.-]+", name) and not Path(item).exists()
        models.setdefault(name if is_named else "the ensemble", []).append(
            files if is_named else item
        )
    return {"ensemble": models} if models else {}


@dataclass(frozen=True)
class Forecast:
    """What is forecast, from which files, and how."""

    files: Files
    options: Annotated[Keywords, OptionsOf(without=["predictors", "ensemble"], readers=_READERS)]
    reading: Reading
    pet: Pet = None
    ensemble: Ensemble = None
    predictor: Annotated[
        list[str] | None,
        typer.Option(help="A variable of the files, a table of dated series, or a NetCDF or Zarr."),
    ] = None
    grid: Annotated[
        list[str] | None, typer.Option(help="In place of --tune's grid, as C=0.1,1,10.")
    ] = None

    @property
    def chosen(self) -> Keywords:
        grid = pairs("--grid", self.grid).items()
        if grid and self.options.get("tune") is False:
            raise OptionError("--grid lists what to tune among. Leave out --no-tune, or --grid.")
        tune = {name: parse(text, [Kind("list", tuple(_SETTING))]) for name, text in grid}
        return self.options | _ensembles(self.ensemble) | ({"tune": tune} if tune else {})

    def open(self, settings: Keywords, usual: list[str]) -> tuple[Any, list[Any]]:
        """The data, and the predictors that were named or else the `usual` ones."""
        from gridrought.forecasting.settings import INDICES
        from gridrought.indices.definition import make_index
        from gridrought.records.variables import VARIABLES

        index = make_index(choose("index", settings.get("index", "spi").lower(), INDICES))
        names = [name for name in self.predictor or usual if name in VARIABLES]
        others = [Path(path) for path in self.predictor or () if path not in VARIABLES]
        needs = list(dict.fromkeys([*index.inputs, *((name,) for name in names)]))
        if self.pet == "thornthwaite" and settings.get("calibration") is None:
            raise OptionError(
                "Thornthwaite's heat index would be fitted on the whole record, which leaks. Add "
                "--calibration with years of the training period."
            )
        data = self.reading.open_inputs(self.files, needs, self.pet, settings)
        return data, [*names, *others]

    def call(self, function: Any) -> Any:
        from gridrought.forecasting.settings import SETUPS

        usual = SETUPS.get(self.options.get("setup", ""), {}).get("predictors", [])
        data, predictors = self.open(self.chosen, usual)
        return function(data, predictors=predictors, **self.chosen)

    @contextmanager
    def by_saved(self, path: str, check: bool) -> Iterator[Any]:
        """The lazy forecast of a saved forecaster, to compute while that is in memory."""
        from gridrought.cube.budget import reserved
        from gridrought.forecasting.forecast import Forecaster

        if fixed := sorted(self.chosen.keys() - {"origin", "ensemble"}):
            raise OptionError(f"A saved forecaster has its own {fixed[0]}. Leave that option out.")
        saved = gd.load_model(path)
        if not isinstance(saved, Forecaster):
            raise InputError(f"{path} is another kind of model. Give what `fit-forecaster` saved.")
        data, predictors = self.open(vars(saved.settings), list(saved.predictors))
        by_name = [name for name in saved.predictors if name in data and name not in predictors]
        held = sum(array.nbytes for array in saved.fitted.values() if array.chunks is None)
        with reserved(2 * held, "The model"):  # Dask copies what it is given
            yield saved.forecast(data, predictors=by_name + predictors, check=check, **self.chosen)


def _write(result: Any, destination: Destination) -> Any:
    """Returns the result in a form that is cheap to read again."""
    from gridrought.cube.loading import kept
    from gridrought.forecasting.layout import as_columns

    if destination.is_cube:
        return destination.write_for_summary(result)
    result = kept(result)
    destination.write(as_columns(result))
    return result


@command(FORECASTS)
def forecast(
    asked: Forecast,
    destination: Destination,
    forecaster: Annotated[str | None, typer.Option(help="What fit-forecaster saved.")] = None,
    check: Annotated[
        bool, typer.Option(help="Refuse data that the forecaster's climate rules out.")
    ] = True,
) -> None:
    from gridrought.forecasting.summary import describe_forecast

    with (
        asked.by_saved(forecaster, check) if forecaster else nullcontext(asked.call(gd.forecast))
    ) as result:
        print(describe_forecast(_write(result, destination)))


@command(FORECASTS)
def backtest(
    asked: Forecast,
    destination: Destination,
    series: Annotated[
        bool, typer.Option("--series", help="Put the forecasts, not scores, in a .csv or .tif.")
    ] = False,
) -> None:
    from gridrought.cube.loading import kept
    from gridrought.forecasting.layout import as_columns
    from gridrought.forecasting.summary import describe_backtest
    from gridrought.records.timeaxis import time_dim

    result = asked.call(gd.backtest)
    scores = result.drop_dims(time_dim(result))
    if series and not destination.is_cube:
        result = kept(result)
        destination.write(as_columns(result.drop_vars(list(scores))))
    else:
        result = _write(result if destination.is_cube else scores, destination)
    print(describe_backtest(result))


@command(FORECASTS)
def fit_forecaster(
    asked: Forecast,
    output: Annotated[str, output_option("The model file.")],
    _computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Train a forecaster and save it, for forecast --forecaster."""
    refuse_existing(overwrite, output)
    fitted = asked.call(gd.fit_forecaster)
    print(fitted)
    print(f"Wrote {gd.save_model(fitted, output, overwrite=overwrite)}")


def _write_scores(result: Any, destination: Destination, options: Keywords) -> None:
    from gridrought.forecasting.layout import as_table

    destination.write(result if destination.is_cube else as_table(result), options)


@command(FORECASTS)
def verify(backtest: Backtest, options: Options, destination: Destination) -> None:
    from gridrought.forecasting.summary import describe_verification
    from gridrought.io.results import open_result

    result = gd.verify(open_result(backtest), **options)
    _write_scores(result, destination, options)
    print(describe_verification(result))


@command(FORECASTS)
def trigger(
    backtest: Backtest,
    options: Options,
    destination: Destination,
    years: Annotated[
        bool, typer.Option("--years", help="Put each year's outcome, not the sums, in a .csv.")
    ] = False,
) -> None:
    from gridrought.forecasting.summary import describe_actions, describe_triggers
    from gridrought.io.results import open_result

    result = gd.trigger(open_result(backtest), **options)
    if years and not destination.is_cube:
        destination.write(result[[name for name in result if "year" in result[name].dims]])
    else:
        _write_scores(result, destination, options)
    print(describe_triggers(result))
    if "act" in result:
        print(describe_actions(result))


@command(FORECASTS)
def rain_needed(asked: Forecast, destination: Destination) -> None:
    from gridrought.forecasting.summary import describe_rain_needed

    print(describe_rain_needed(_write(asked.call(gd.rain_needed), destination)))


@command(FORECASTS)
def inverse(
    params: Annotated[
        str, typer.Argument(metavar="PARAMS", help="What fit or an index command wrote.")
    ],
    value: Annotated[str, typer.Option(metavar="NUMBER", help="Of the index, as -1 or -2,-1.")],
    destination: Destination,
) -> None:
    from gridrought.io.results import open_result

    try:
        values = parse(value, [Kind("float"), Kind("list", (Kind("float"),))])
    except ValueError:
        raise OptionError(
            f"--value {value} is not allowed. Give numbers, as -1 or -2,-1."
        ) from None
    destination.write(gd.inverse(values, open_result(params)))


@command(FORECASTS)
def open_ensemble(
    files: Annotated[
        list[str], typer.Argument(metavar="FILES", help="Hindcasts and runs of one model.")
    ],
    options: Annotated[Keywords, OptionsOf(renamed={"variables": "variable"})],
    destination: Destination,
) -> None:
    """Read a seasonal model's files into one of monthly rain and temperature, for --ensemble."""
    runs = gd.open_ensemble(files, **options)
    destination.write(runs)
    first, last = (str(start)[:7] for start in runs["start"].values[[0, -1]])
    print(
        f"{', '.join(map(str, runs))}: {runs.sizes['start']} starts from {first} to {last}, leads "
        f"{runs['lead'].values[0]} to {runs['lead'].values[-1]}, {runs.sizes['member']} members."
    )


def _describe_leakage(audit: Any) -> str:
    import numpy as np

    from gridrought.records.provenance import scales_of

    overall = audit[[name for name in audit if name.startswith("overall_")]].compute()
    lines = ["Fitted on {all_years} in place of {training_years}:".format_map(audit.attrs)]
    for place, scale in enumerate(scales_of(audit)):
        own = {name: np.ravel(values)[place] for name, values in overall.items()}
        lines.append(f"  scale {scale:>3}: mean absolute deviation {own['overall_mad']:.3f}")
        if "overall_changed" in own:
            lines[-1] += f", {own['overall_changed']:.1%} of the training steps change class"
    return "\n".join(lines)


@command(FORECASTS)
def leakage(
    files: Files,
    options: Options,
    of_index: IndexOptions,
    destination: Destination,
    reading: Reading,
    pet: Pet = None,
) -> None:
    from gridrought.indices.definition import make_index

    needs = make_index(options.get("index", "spi"), **of_index).inputs
    audit = gd.leakage(reading.open_inputs(files, needs, pet, options), **options | of_index)
    if destination.is_cube:
        audit = destination.write_for_summary(audit)
    else:  # a table or an image has room for the maps alone
        audit = destination.without(audit, set(audit.dims) - set(audit["mad"].dims)).compute()
        destination.write(audit.drop_vars(["overall_mad", "overall_changed"], errors="ignore"))
    print(_describe_leakage(audit))
