"""ERA5's totals that were opened with plain xarray, and so passed none of the reader's checks."""

import xarray as xr

from gridrought.cube.tally import count
from gridrought.errors import UnitsError
from gridrought.records.periods import Period
from gridrought.records.timeaxis import TimeAxis

FAULTY_MONTHS = Period((2022, 9), (2024, 2))
FAULT_NOTICE = (
    "ECMWF reports that ERA5-Land's monthly means of accumulated variables are wrong from "
    "September 2022 to February 2024, at about half their value"
)
_NAMES = {"tp", "pev", "total precipitation", "potential evaporation"}


def check_raw_era5(data: xr.DataArray, axis: TimeAxis) -> None:
    """Refuse its "m", which is not per step, and tell of ERA5-Land's faulty months."""
    names = {
        str(name).lower().replace("_", " ") for name in (data.name, data.attrs.get("long_name"))
    }
    if not (names & _NAMES or "GRIB_paramId" in data.attrs) or axis.freq == "day":
        return
    if data.attrs.get("units") == "m":
        raise UnitsError(
            f"{data.name or 'The data'!r} looks like ERA5, whose 'm' means per day in monthly "
            "files and per hour or since midnight in hourly ones. Read it with gd.open_product. "
            "If you have converted the values, set attrs['units'] to theirs, such as 'mm'."
        )
    if axis.freq == "month" and data.attrs.get("GRIB_iDirectionIncrementInDegrees") == 0.1:
        start, stop = FAULTY_MONTHS.days(axis.calendar)
        count(
            ((axis.day >= start) & (axis.day < stop)).any(),
            f"{FAULT_NOTICE}. Unless these months were summed from hours or days, they will read "
            "as a drought: open the file with gd.open_product, which leaves them out.",
        )
