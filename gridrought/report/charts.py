"""A bulletin's charts over time, in the pieces of which the page makes SVG of any width."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from gridrought.indices.classes import Scheme
from gridrought.records.colours import MISSING_COLOUR, NORMAL_BAR_COLOUR
from gridrought.records.steps import Steps

EVENT_COLOUR = "#d55e00"
_HEIGHT = 500


@dataclass(frozen=True)
class Chart:
    """`layers` are paths with their colours, in a box that is `steps` wide and `height` high.

    `levels` are values of the vertical axis, each with its distance from the top in percent.
    `threshold` is that distance for the start of drought.
    """

    steps: int
    layers: list[tuple[str, str]]
    levels: list[tuple[float, float]]
    threshold: float | None = None
    height: int = _HEIGHT


def _bars(heights: np.ndarray, base: float = 0) -> str:
    """One path for a bar at each step. Both arguments are shares of the chart's height."""
    tops = np.rint(_HEIGHT * (1 - np.r_[base, np.nan_to_num(heights, nan=base), base])).astype(int)
    changes = np.flatnonzero(np.diff(tops))
    return f"M0 {tops[0]}" + "".join(f"H{step}V{tops[step + 1]}" for step in changes) + "Z"


def area_chart(shares: np.ndarray, colours: Sequence[str]) -> Chart:
    """`shares` has a row for each step: in the driest class, in the driest two, and so on."""
    stacked = zip(shares.T, colours, strict=False)
    layers = [(_bars(heights), colour) for heights, colour in stacked]
    layers.append((_bars(np.isnan(shares[:, 0]) * 1.0), MISSING_COLOUR))
    return Chart(len(shares), layers[::-1], [(share, 100 - 100 * share) for share in (0, 0.5, 1)])


def index_chart(
    values: np.ndarray, scheme: Scheme, colours: Sequence[str], events: Iterable[slice]
) -> Chart:
    """One place's index, coloured by class, with a strip under each of `events`."""
    usual = max(abs(limit - scheme.neutral) for limit in scheme.limits)
    reach = 1.15 * np.nanmax(np.r_[1.25 * usual, abs(values - scheme.neutral)])

    def height(value: np.ndarray | float) -> np.ndarray:
        return np.asarray(0.5 + (value - scheme.neutral) / reach / 2)

    layers, codes = [(_bars(np.isnan(values) * 1.0), MISSING_COLOUR)], scheme(values)
    for code, colour in zip(scheme.codes, colours, strict=True):
        bars = _bars(np.where(codes == code, height(values), np.nan), 0.5)
        layers.append((bars, colour if code else NORMAL_BAR_COLOUR))
    strip = np.zeros(len(values))
    for rows in events:
        strip[rows] = 0.035
    layers.append((_bars(strip), EVENT_COLOUR))
    levels = [scheme.neutral + side * usual for side in (-1, 0, 1)]
    *places, threshold = (100 - 100 * height(np.array([*levels, scheme.threshold]))).round(1)
    return Chart(len(values), layers, list(zip(levels, places, strict=True)), threshold)


def date_marks(steps: Steps) -> list[tuple[str, float]]:
    """A few round dates, each with its distance from the left in percent."""
    months = steps.year * 12 + steps.month - 1
    span = months[-1] - months[0] + 1
    every = next((n for n in (1, 3, 6) if span <= 4 * n), None) or next(
        12 * n for n in (1, 2, 5, 10, 20, 50, 100, 500, span) if span <= 7.5 * 12 * n
    )
    is_first = np.diff(months, prepend=months[0] - (steps.day[0] == 1)) > 0
    rows = np.flatnonzero(is_first & (months % every == 0)).tolist()
    length, last = (7, 80) if every < 12 else (4, 89)  # a label starts at its mark, and needs room
    marks = [(steps.label(row)[:length], round(100 * row / len(steps), 2)) for row in rows]
    return [(label, place) for label, place in marks if place < last]
