"""Flash droughts in one series of percentiles at a time. Low is dry."""

import numpy as np

from gridrought.kernels.compile import inline, kernel
from gridrought.kernels.elementary import normal_cdf
from gridrought.kernels.simd import load, store

FIELDS = ("start", "onset", "duration", "severity", "speed", "peak", "cut_end")
ONSET, HELD = 1, 2
_MOIST, _DRY, _SPEED, _SHORTEST = 40, 20, 5, 4  # Yuan's percentiles, points a pentad, and pentads
_JUMP = 50  # Pendergrass's, in percentile points


@kernel
def to_percentiles(scores: np.ndarray) -> None:
    """Normal scores (tiles, steps, LANES), in place."""
    for tile in range(len(scores)):
        for row in range(scores.shape[1]):
            score = load(scores, tile, row)
            store(100 * normal_cdf(score) + 0 * score, scores, tile, row)


@inline
def _by_soil(p: np.ndarray, start: int) -> tuple[int, int, float]:
    """The steps after the onset and after the event that begin at `start`, and the level left."""
    if not p[start] < _MOIST <= p[start - 1]:
        return 0, 0, 0.0
    turn = start + 1
    while turn < len(p) and _MOIST - p[turn] >= _SPEED * (turn - start + 1):
        if p[turn - 1] <= _DRY and p[turn] >= p[turn - 1]:
            break
        turn += 1
    stop = turn
    while stop < len(p) and p[stop] <= _DRY:
        stop += 1
    is_event = p[turn - 1] <= _DRY and stop - start >= _SHORTEST
    return (turn, stop, float(_MOIST)) if is_event else (0, 0, 0.0)


@inline
def _by_demand(p: np.ndarray, start: int, fortnight: int) -> tuple[int, int, float]:
    """As `_by_soil`. The onset starts after the last step that is wetter than all that follow."""
    level = p[start - 1]
    if not level >= _JUMP:
        return 0, 0, 0.0
    for turn in range(start, min(start + fortnight, len(p))):
        if not p[turn] < level:
            break
        stop = turn
        while stop < len(p) and p[stop] <= level - _JUMP:
            stop += 1
        if stop - turn > fortnight:
            return turn + 1, stop, level
    return 0, 0, 0.0


@kernel
def find_flashes(series: np.ndarray, fortnight: int, stages: np.ndarray, table: np.ndarray) -> None:
    """Mark each step of `stages`, and fill `table` (cells, events, FIELDS), which is all NaN.

    The rule is Yuan's if there are no steps in a `fortnight`, and else Pendergrass's.
    """
    for cell in range(len(series)):
        p, stage, count, start = series[cell], stages[cell], 0, 1
        for row in range(len(p)):
            stage[row] = 0 * p[row]
        while start < len(p):
            turn, stop, level = _by_demand(p, start, fortnight) if fortnight else _by_soil(p, start)
            if not stop:
                start += 1
                continue
            severity, peak = 0.0, np.inf
            for row in range(start, stop):
                stage[row] = ONSET if row < turn else HELD
                severity, peak = severity + level - p[row], min(peak, p[row])
            speed = (level - p[turn - 1]) / (turn - start)
            cut = 1.0 if stop == len(p) or np.isnan(p[stop]) else 0.0
            steps = float(start), float(turn - start), float(stop - start)
            for place, value in enumerate((*steps, severity, speed, peak, cut)):
                table[cell, count, place] = value
            count, start = count + 1, stop + 1
