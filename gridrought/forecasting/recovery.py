"""`rain_needed`: the rain that would end a drought, and the chance of getting it."""

import functools
from collections.abc import Sequence
from typing import Unpack

import numpy as np
import xarray as xr

from gridrought.analysis.results import described
from gridrought.cube.bridge import Output, Tiles
from gridrought.cube.progress import shows_progress
from gridrought.forecasting.choices import for_each_choice
from gridrought.forecasting.folds import Fold
from gridrought.forecasting.inputs import OWN, Inputs
from gridrought.forecasting.layout import STATUS_ATTRS, dated, finish
from gridrought.forecasting.options import RainOptions
from gridrought.forecasting.outlook import Outlook
from gridrought.forecasting.settings import Model, Settings
from gridrought.forecasting.sharing import trained_on_all
from gridrought.indices.standardizing import WIDEST_CLIP
from gridrought.kernels import ensembles
from gridrought.kernels.status import Status
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale, check_number
from gridrought.records.periods import Period, PeriodLike, last_step, read_period


def _needed_tiles(fold: Fold, target: float, raw: Tiles) -> Tiles:
    now, settings, origin = fold.timeline.read(raw), fold.settings, np.array(fold.origins)
    outlook, rain, leads = Outlook(fold, now, raw), now.series[OWN], []
    if fold.timeline.runs:
        fold.timeline.runs.tell_of_empty(now.series, origin[0] + 1)
    for position, lead in enumerate(settings.leads):
        (members, drawn), valid = outlook.draw(position, origin), origin + lead
        first = valid[0] - settings.scale + 1
        fallen = rain[:, max(first, 0) : origin[0] + 1].sum(axis=1, keepdims=True)
        needed = (outlook.climate.total_for(target, valid) - fallen).clip(0)
        needed[members.count == 0] = np.nan
        leads.append(
            {
                "needed": needed,
                "probability": 1 - members.summary((), [target])[:, :, ensembles.FIRST_QUANTILE],
                "usual_probability": outlook.climate.usual_chance(
                    needed, settings.unknown_steps(lead), valid
                ),
                "status": drawn["status"],
            }
        )
    return {name: np.concatenate([lead[name] for lead in leads], axis=1) for name in leads[0]}


def _last_read(origin: str | None, calibration: PeriodLike | None) -> str | Period | None:
    """The origin, or all up to the end of a calibration period that the user has set later."""
    own = read_period("origin", (origin, origin)).last
    end = read_period("calibration", calibration).last
    if own is None or end is None:
        return origin
    if len(end) == 1 and f"{end[0]}-12" in str(calibration):  # a period spells December as its year
        end = (end[0], 12)
    return Period(last=end) if end[: len(own)] > own[: len(end)] else origin


@public("pr")
@shows_progress
def rain_needed(
    pr: Data,
    *,
    scale: Scale = 6,
    lead: int | Sequence[int] = (1, 2, 3),
    target: float = -1,
    model: Model | Sequence[Model] = "auto",
    origin: str | None = None,
    **options: Unpack[RainOptions],
) -> xr.Dataset:
    """Find the rain that would bring the SPI up to a target, and the chance of getting it.

    The chance is read from the members of `gd.forecast` with the same options. At the threshold of
    drought, it and that forecast's `drought_probability` add up to 1.

    Parameters
    ----------
    pr : DataArray or Dataset
        Precipitation in any common units, hourly to monthly; or a Dataset that holds `pr`.
    lead : int or list of int
        The steps after the origin by which the target is to be reached. Beyond `scale`, only the
        rain of the last `scale` steps counts.
    target : float
        The SPI at which the drought has ended.
    zones : path, GeoDataFrame, DataArray or bool, optional
        Train one model for each zone, given as for `gd.zonal_mean`, or for all cells if True.
    origin : str, optional
        The last step whose rain has fallen, such as "2015-06". By default the last complete one.
    calibration : period, optional
        The years, months or dates of the index's fit. By default all up to the origin. If it ends
        in a later year or names a later month, every fit sees the record up to its end, so the
        chance is no longer a true forecast.

    Returns
    -------
    Dataset
        Along `lead` with its `valid_time`, and the cells: `needed` in mm, which is 0 where no more
        is; the forecast's `probability` of getting it; its `usual_probability` in any year, by the
        index's distribution fitted to totals of that length; and `status`. Lazy if `pr` is.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.rain_needed(gd.sample().pr, scale=6, lead=[1, 2, 3], target=-1).needed.dims
    ('lead', 'lat', 'lon')
    """
    last_read, clip = _last_read(origin, options["calibration"]), options["clip"]
    reach = WIDEST_CLIP if clip is None else min(check_number("clip", clip, 0), WIDEST_CLIP)
    target = check_number("target", target, round(0.01 - reach, 2), round(reach - 0.01, 2))

    def run(settings: Settings, inputs: Inputs, _: Inputs) -> xr.Dataset:
        steps, last = inputs.timeline.steps, inputs.timeline.last
        start = last if last_read is origin else last_step("origin", origin, inputs.record.steps)
        fold, shared = trained_on_all(settings, inputs, options["zones"], start)
        if inputs.timeline.runs:
            inputs.timeline.runs.check_origin(steps, start, settings.unknown_windows)
        dims = {"lead": len(settings.leads)}
        units = {"units": "mm"} if inputs.record.cleaner.stated else {}
        needed = {"long_name": f"Rain needed for an SPI of {target:g}", **units}
        outputs = {
            "needed": Output(dims, attrs=needed),
            "probability": described("Forecast chance of that rain", dims=dims),
            "usual_probability": described("Chance of that rain in any year", dims=dims),
            "status": Output(dims, np.int8, Status.NO_DATA, STATUS_ATTRS),
        }
        compute = functools.partial(_needed_tiles, fold, target)
        result = fold.map_cells(compute, inputs, outputs, shared)
        result = finish(dated(result, inputs, fold, "needed"), inputs, [fold])
        return result.assign_attrs(target=target, calibration=str(fold.pipeline.period))

    return for_each_choice(run, pr, scale, model, last_read, in_mm=True, lead=lead, **options)
