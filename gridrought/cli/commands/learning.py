"""Commands that select features, train models and apply them."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gridrought as gd
from gridrought.cli.cluster import Computing
from gridrought.cli.declaring import LEARNING, Keywords, OptionsOf, command
from gridrought.cli.features import Examples, FeatureFiles, open_target
from gridrought.cli.inputs import Files, Reading
from gridrought.cli.outputs import Destination, Overwrite, output_option, refuse_existing, write
from gridrought.errors import InputError, OptionError

ModelFile = Annotated[str | None, output_option("Save the model here.")]
TableFolder = Annotated[str | None, typer.Option(help="A folder for the report's tables, as CSV.")]
AbsentPet = Annotated[str | None, typer.Option(help="Compute absent PET, as by hargreaves.")]
# A column or a year is named by its text, even if that is a number.
_READERS = {"time": str, "station": str, "train": lambda text: float(text) if "." in text else text}
LearningOptions = Annotated[Keywords, OptionsOf(readers=_READERS)]
_CLASS_TABLES = ("scores", "per_class", "confusion", "roc")


def _print_and_save(
    model: Any, path: str | None, folder: str | None, tables: dict[str, Any]
) -> None:
    """Print the report, and save what was asked for."""
    print(model)
    if path:
        print(f"Wrote {gd.save_model(model, path, overwrite=True)}")
    if folder:
        Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
        for name, frame in tables.items():
            if frame is not None and len(frame):
                gd.write(frame, Path(folder, f"{name}.csv"), overwrite=True)
        print(f"Wrote the tables in {folder}")


def _class_tables(model: Any) -> dict[str, Any]:
    return {name: getattr(model, name) for name in _CLASS_TABLES if model.report}


@command(LEARNING)
def select_features(
    examples: Examples,
    options: LearningOptions,
    _computing: Computing,
    output: Annotated[str | None, output_option("A .csv.")] = None,
    overwrite: Overwrite = False,
) -> None:
    refuse_existing(overwrite, output)
    result = examples.call(gd.select_features, options)
    print(result)
    if output:
        write(result.ranking, output, overwrite)


@command(LEARNING)
def train_classifier(
    examples: Examples,
    options: LearningOptions,
    _computing: Computing,
    output: ModelFile = None,
    tables: TableFolder = None,
    overwrite: Overwrite = False,
) -> None:
    refuse_existing(overwrite, output, tables)
    trained = examples.call(gd.train_classifier, options)
    _print_and_save(
        trained, output, tables, {"comparison": trained.comparison} | _class_tables(trained)
    )


@command(LEARNING)
def decision_rules(
    examples: Examples,
    options: LearningOptions,
    _computing: Computing,
    output: ModelFile = None,
    tables: TableFolder = None,
    overwrite: Overwrite = False,
) -> None:
    refuse_existing(overwrite, output, tables)
    rules = examples.call(gd.decision_rules, options)
    _print_and_save(rules, output, tables, {"rules": rules.table} | _class_tables(rules))


@command(LEARNING, without=["freq"])
def integrated_index(
    files: Files,
    options: LearningOptions,
    destination: Destination,
    reading: Reading,
    target: Annotated[
        list[str] | None,
        typer.Option(help="Gauge tables or provider files to compute the target from."),
    ] = None,
    target_index: Annotated[str | None, typer.Option(help="Or a finished index's file.")] = None,
    pet: AbsentPet = None,
    merge_with: Annotated[
        list[str] | None, typer.Option(help="Another product, to merge against the gauges.")
    ] = None,
    save: Annotated[str | None, typer.Option(help="Save the model here.")] = None,
    tables: TableFolder = None,
) -> None:
    from gridrought.indices.inputs import with_early_pet

    # What says how to read FILES does not describe the target or another product.
    of_others = reading.changed(product=None, variables=None, units=None, bbox=None)

    def open_other(paths: list[str]) -> Any:
        """Rain gauges have no PET."""
        other = of_others.suiting(paths).open(paths)
        return with_early_pet(other, pet) if {"tas", "tasmin", "tasmax"} & set(other) else other

    if target and target_index:
        raise OptionError("Give either --target or --target-index.")
    refuse_existing(destination.overwrite, save, tables)
    used = set(reading.suiting(files).given)
    for path in [*(target or ()), *(merge_with or ())]:
        used.update(of_others.suiting([path]).given)
    reading.check_used(used)
    data: Any = with_early_pet(reading.suiting(files).open(files), pet)
    if merge_with:
        data = {files[0]: data} | {path: open_other([path]) for path in merge_with}
    goal = open_target(target_index) if target_index else open_other(target) if target else None
    result = gd.integrated_index(data, goal, **options)
    names = ("scores", "zone_scores", "events", "selected", "weights", "targets", "lags")
    _print_and_save(result, save, tables, {name: getattr(result, name) for name in names})
    destination.write(result.index)


@command(LEARNING)
def apply_model(
    model: Annotated[str, typer.Argument(help="A saved classifier, rules or integrated index.")],
    features: FeatureFiles,
    destination: Destination,
    pet: AbsentPet = None,
) -> None:
    """Map a saved model over cubes, or add its classes to a table."""
    from gridrought.indices.inputs import with_early_pet
    from gridrought.learning.classify.model import ClassModel
    from gridrought.learning.integrated.model import IntegratedIndex

    trained = gd.load_model(model)
    if isinstance(trained, IntegratedIndex) and features.files:
        if features.add:
            raise OptionError("An integrated index takes its inputs from FILES. Leave out --add.")
        data = features.reading.open(features.files)
        destination.write(trained.predict(with_early_pet(data, pet)))
        return
    if not isinstance(trained, ClassModel):
        raise InputError(
            f"{model} holds a {type(trained).__name__}. An integrated index needs FILES, and "
            "a forecaster the forecast command."
        )
    if pet:
        raise OptionError("--pet is for an integrated index. Give PET as a file, with --add.")
    x = features.open()
    result = trained.apply(x)
    if hasattr(result, "columns"):
        destination.write(x.drop(columns=result.columns, errors="ignore").join(result))
    else:
        destination.write(result if destination.is_cube else result["predicted"])
