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
        return np.clip(pasts[:, : self.width] + changes, *self.limits)

    def residuals(self, series: Sequence[Series]) -> Array:
        """What it misses of each step, given the measurements up to that: noise and loads."""
        pasts, measured = self.rows(series)
        result: Array = measured - self.following(pasts, self.change(pasts))
        return result

    def free_run(self, series: Series, change: Change | None = None) -> Array:
        """The outputs from step `reach + 1` on, from the inputs and the outputs before that."""
        pasts, _ = self.rows([series])
        width, own = self.width, self.width * self.structure.order
        found = np.empty((len(pasts), width))
        for row in range(len(pasts)):
            past = pasts[row : row + 1]
            found[row] = self.following(past, (change or self.change)(past))
            pasts[row + 1 : row + 2, :own] = np.hstack([found[row], past[0, : own - width]])
        return self.outputs.physical(found)

    def linear(self, series: Sequence[Series]) -> Change:
        """The ARX model of the same structure, by least squares."""
        pasts, measured = self.rows(series)
        given, changes = np.c_[pasts, np.ones(len(pasts))], measured - pasts[:, : self.width]
        weights = np.linalg.lstsq(given, changes, rcond=1e-9)[0]
        return lambda rows: rows @ weights[:-1] + weights[-1]
