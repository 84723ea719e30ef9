"""A plant model as one function from the past to the next measurement, and its free run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lexci.core.arrays import Array
from lexci.models.plant_model import Scale
from lexci.models.regression import Regression
from lexci.models.structure import Series, Structure

# From rows of pasts to the change of the signals, both standardised.
Change = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The mean of an ensemble. It predicts every output of its series, in their order."""

    outputs: Scale
    inputs: Scale
    structure: Structure
    regression: Regression
    limits: Array  # (2, outputs), standardised: where a signal saturates, or has run away

    def change(self, pasts: Array) -> Array:
        result: Array = self.regression(pasts).mean(axis=0)
        return result

    def standardised(self, series: Series) -> Series:
        return Series(
            self.outputs.standardised(series.outputs), self.inputs.standardised(series.inputs)
        )

    def rows(self, series: Sequence[Series]) -> tuple[Array, Array]:
        """For each step with a whole past: that past, and the outputs after the step."""
        pasts, changes = self.structure.rows([self.standardised(each) for each in series])
        return pasts, pasts[:, : self.width] + changes

    @cached_property
    def width(self) -> int:
        return len(self.structure.signals)

    def following(self, pasts: Array, changes: Array) -> Array:
        result: Array = (pasts[:, : self.width] + changes).clip(self.limits[0], self.limits[1])
        return result

    def residuals(self, series: Sequence[Series]) -> Array:
        """What it misses of each step, given the measurements up to that: noise and loads."""
        pasts, measured = self.rows(series)
        result: Array = measured - self.following(pasts, self.change(pasts))
        return result

    def run(self, pasts: Array, change: Change | None = None) -> Array:
        """Free runs side by side, over pasts of the shape (step, run, ...). Of these it takes the
        inputs, and the first step's outputs. It gives the standardised outputs after each step."""
        pasts, own = pasts.copy(), self.width * self.structure.order
        found = np.empty((*pasts.shape[:2], self.width))
        for step, past in enumerate(pasts):
            found[step] = self.following(past, (change or self.change)(past))
            pasts[step + 1 : step + 2, :, :own] = np.concatenate([found[step], past], 1)[:, :own]
        return found

    def free_run(self, series: Series, change: Change | None = None) -> Array:
        """The outputs from step `reach + 1` on, from the inputs and the outputs before that."""
        return self.outputs.physical(self.run(self.rows([series])[0][:, None], change)[:, 0])

    def errors_ahead(self, series: Series, steps: int) -> tuple[Array, Array]:
        """So many steps after each moment: its errors, and the changes of the outputs."""
        pasts, measured = self.rows([series])
        rows = np.arange(len(pasts) - steps + 1) + np.arange(steps)[:, None]
        guesses = self.run(pasts[rows])[-1], pasts[rows[0], : self.width]
        errors, changes = (measured[rows[-1]] - guesses) * self.outputs.deviation
        return errors, changes

    def linear(self, series: Sequence[Series]) -> Change:
        """The ARX model of the same structure, by least squares."""
        pasts, measured = self.rows(series)
        given, changes = np.c_[pasts, np.ones(len(pasts))], measured - pasts[:, : self.width]
        weights = np.linalg.lstsq(given, changes, rcond=1e-9)[0]
        return lambda rows: rows @ weights[:-1] + weights[-1]
