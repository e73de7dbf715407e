"""A choice among distributions for each cell and season, by the Anderson-Darling statistic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gridrought.cube.bridge import Output, Tiles
from gridrought.indices.definition import parameter
from gridrought.indices.distributions import DISTRIBUTIONS
from gridrought.indices.seasons import Sample
from gridrought.kernels import tiles
from gridrought.kernels.misfit import misfit, select_lanes
from gridrought.kernels.simd import LANES
from gridrought.records.flags import flag_attrs

NO_CHOICE = -1
BEST_OF_ANY_SIGN = ("glo", "gev", "gno", "pe3", "normal")
BEST_OF_RAIN = ("gamma", "lognormal", *BEST_OF_ANY_SIGN)
_SLOTS = ("parameter_1", "parameter_2", "parameter_3")


def choice_output(long_name: str, candidates: Sequence[str]) -> Output:
    """Which of `candidates` a cell and season took, as CF flags."""
    attrs = flag_attrs(long_name, ["none", *candidates], NO_CHOICE)
    return Output(dtype=np.int8, fill=NO_CHOICE, attrs=attrs)


@dataclass(frozen=True)
class Choice:
    """The candidates, each with its method of fitting. Parameters are stored by position."""

    methods: dict[str, str]

    def outputs(self) -> dict[str, Output]:
        outputs = {"distribution": choice_output("Chosen distribution", list(self.methods))}
        names = {name: list(DISTRIBUTIONS[name].parameters) for name in self.methods}
        for number, slot in enumerate(_SLOTS):
            meanings = (f"{name}: {own[number]}" for name, own in names.items() if own[number:])
            outputs[slot] = parameter(f"Parameter {number + 1}", comment=", ".join(meanings))
        return outputs

    def fit(self, sample: Sample, bottom: float) -> tuple[np.ndarray, Tiles]:
        """The first parameter, which is NaN where no candidate fits, and all that is stored."""
        values, span = sample.values, (sample.first, sample.last, bottom)
        lowest = np.full((len(values), LANES), np.inf)
        chosen = np.full(lowest.shape, NO_CHOICE, np.int8)
        best = np.full((len(_SLOTS), *lowest.shape), np.nan)
        tails = tiles.empty(values.shape, np.float32)
        for number, (name, method) in enumerate(self.methods.items()):
            fitted = DISTRIBUTIONS[name].fits[method](values, *span)
            DISTRIBUTIONS[name].tails(values, fitted, tails)
            statistic = misfit(values, tails, *span)[0]
            wins = (statistic < lowest) & np.isfinite(fitted.sum(axis=0))
            lowest = np.where(wins, statistic, lowest)
            chosen[wins] = number
            for slot, own in zip(best, [*fitted, np.nan], strict=False):
                np.copyto(slot, own, where=wins)
        return best[:1], {"distribution": chosen, **dict(zip(_SLOTS, best, strict=True))}

    def each(self, parameters: Tiles) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each candidate that was chosen anywhere: its name, where, and its parameters there."""
        for number, name in enumerate(self.methods):
            is_chosen = parameters["distribution"] == number
            if is_chosen.any():
                own = [parameters[slot] for slot in _SLOTS[: len(DISTRIBUTIONS[name].parameters)]]
                yield name, is_chosen, np.where(is_chosen, own, np.nan)

    def tails(self, values: np.ndarray, parameters: Tiles, tails: np.ndarray) -> None:
        own = tiles.empty(tails.shape, tails.dtype)
        tails[:] = np.nan
        for name, is_chosen, fitted in self.each(parameters):
            DISTRIBUTIONS[name].tails(values, fitted, own)
            select_lanes(is_chosen.view(np.uint8), own, tails)
