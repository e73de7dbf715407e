"""Every public function and command, from one station to 20,000 cells.

`python -m benchmarks.survey [NAME ...]` times all of them, or those named, on one thread and by
the CPU time of the process. It fails if one is left out. Options are the defaults, except that the
trainers get fewer rows and the regional analysis fewer simulations.
"""

import contextlib
import functools
import sys
import tempfile
import time
import warnings

import matplotlib.pyplot as plt

import gridrought as gd
from benchmarks.common import cores, print_table
from benchmarks.survey import commands, functions
from benchmarks.survey.inputs import LARGEST_SAMPLE

SHAPES = {"station": None, "300": (13, 23), "2k": (37, 53), "20k": LARGEST_SAMPLE}
STATION, SMALL, MEDIUM, LARGE = SHAPES
GRIDS = {"regrid", "at_stations", "zonal_mean", "track_events", "write tif", "regional_analysis"}
GRIDS |= {"regional_spi", "evaluate_products", "merge_products", "plot.lmoment_ratios"}
GRIDS |= {f"plot.{name}_map" for name in ("index", "class", "value", "trend", "skill", "change")}
GRIDS |= {"plot.small_multiples", "plot.taylor", "plot.violins", "plot.colorbar"}
GRIDS |= {"plot.growth_curves", "sample", "spi to GeoTIFF", "open_ensemble"}
# To the first five a table is one row a case, not a station. The others are given a map.
GRID_COMMANDS = {"select_features", "decision_rules", "train_classifier", "apply-model"}
GRID_COMMANDS |= {"tuned forest", "verify", "trigger", "compound_events", "standardize"}
# These, and all figures but maps and those of gauges or regions, have no input that grows.
FIXED = {"register_product", "save_model", "load_model", "demo"}


def _sizes(name, grid_only=False):
    if name in FIXED or (name.startswith("plot.") and name not in GRIDS):
        return [STATION]
    return list(SHAPES)[1:] if grid_only or name in GRIDS else list(SHAPES)


def _milliseconds(job):
    """The least CPU time of three calls, or of fewer once they have taken half a second.

    A first call can pay as much for memory that the machine has never touched as for its work.
    """
    spent = []
    while len(spent) < 3 and sum(spent) < 0.5:
        start = time.process_time()
        job()
        spent.append(time.process_time() - start)
    return 1000 * min(spent)


def _function_times(name, cases):
    times = {}
    for size in _sizes(name) if name in functions.CALLS else ():
        case = cases[size]
        job = functools.partial(functions.CALLS[name], case)
        if not times:
            job()  # imports, and loads the kernels
        made = case.made()
        times[size] = _milliseconds(job)
        if case.made() != made:  # the call also had to make its inputs
            times[size] = _milliseconds(job)
    return times


def _command_times(name, cases):
    times = {}
    for size in _sizes(name, name in GRID_COMMANDS) if name in commands.LINES else ():
        job = functools.partial(commands.run_here, commands.arguments(name, cases[size]))
        if not times:
            job()
        times[size] = _milliseconds(job)
    return times


def _columns(times):
    growth = times[LARGE] / times[MEDIUM] if LARGE in times else ""
    return [*(times.get(size, "") for size in SHAPES), growth]


def main(names):
    if missing := functions.left_out() + commands.left_out():
        sys.exit(f"The survey leaves out {', '.join(missing)}.")
    warnings.simplefilter("ignore", gd.GridroughtWarning)
    plt.switch_backend("Agg")
    with contextlib.ExitStack() as stack:
        stack.enter_context(cores(1))
        cases = {
            size: functions.Case(shape, stack.enter_context(tempfile.TemporaryDirectory()))
            for size, shape in SHAPES.items()
        }
        rows = (
            [name, *_columns(_function_times(name, cases)), *_columns(_command_times(name, cases))]
            for name in names or functions.CALLS | commands.LINES
        )
        header = [*(f"{size}, ms" for size in SHAPES), "20k / 2k"]
        print_table(["Job", *header, f"Command: {header[0]}", *header[1:]], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
