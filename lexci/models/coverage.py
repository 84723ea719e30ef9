"""Tells when a plant model is driven outside its data, where it only guesses."""

import numpy as np

from lexci.core.arrays import Array
from lexci.models.identified import IdentifiedPlant, action_labels, observed_labels

_MARGIN = 0.1  # of a signal's recorded span, on either side
_DOUBT = 2.0  # times the disagreement of the members that is rare on the data


class Coverage:
    def __init__(self, plant: IdentifiedPlant) -> None:
        observed = observed_labels(plant.spec)
        self._labels = [observed[place] for place in plant.roles.predicted]
        self._labels += action_labels(plant.spec)
        outputs = np.vstack([each.outputs for each in plant.series])
        actions = np.vstack([each.inputs for each in plant.records])
        self._low = np.r_[outputs.min(axis=0), actions.min(axis=0)]
        self._high = np.r_[outputs.max(axis=0), actions.max(axis=0)]
        margin = _MARGIN * (self._high - self._low)
        self._inside = self._low - margin, self._high + margin
        pasts, _ = plant.dynamics.rows(plant.series)
        rare = np.quantile(np.ptp(plant.dynamics.regression(pasts), axis=0), 0.999, axis=0)
        self._most_doubt = np.maximum(_DOUBT * rare, plant.residuals.std(axis=0))

    def excess(self, outputs: Array, actions: Array, changes: Array) -> int | None:
        """For one step, the number of what is outside, or None. `changes` are each member's."""
        values, (low, high) = np.concatenate([outputs, actions]), self._inside
        if (outside := (values < low) | (values > high)).any():
            return int(outside.argmax())
        return len(values) if (np.ptp(changes, axis=0) > self._most_doubt).any() else None

    def in_words(self, excess: int, outputs: Array, actions: Array) -> str:
        if excess == len(self._labels):
            return "the recordings lack this combination of signals, and its five fits disagree"
        label, value = self._labels[excess], np.concatenate([outputs, actions])[excess]
        low, high = self._low[excess], self._high[excess]
        side = "below" if value < low else "above"
        return f"{label.name} is {side} the recorded {label.span(low, high)}"
