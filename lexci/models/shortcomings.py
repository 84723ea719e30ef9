"""What a user must know before trusting an identified model: mostly, too little excitation."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from lexci.models.identification import Identification
from lexci.models.identified import action_labels, observed_labels
from lexci.models.plant_model import varies
from lexci.models.roles import feedback_share
from lexci.models.structure import CLEAR_EFFECT, longest_lag

_NARROW = 0.1  # of an action's range
_TOGETHER = 0.98  # a correlation
_FEEDBACK_ALONE = 0.95
_POOR = 0.8  # of the error of a constant


def shortcomings(found: Identification) -> Iterator[str]:
    yield from _of_excitation(found)
    plant, judgement = found.plant, found.judgement
    structure, observed = plant.dynamics.structure, observed_labels(plant.spec)
    for label, delay, evidence in zip(
        action_labels(plant.spec), structure.delays, found.evidence, strict=False
    ):
        if evidence > CLEAR_EFFECT and delay + 1 >= longest_lag(plant.records) > 1:
            yield (
                f"the dead time of {label.name} may be longer than the {delay} steps that lexci "
                "can find; import the log with a longer period, or record longer episodes"
            )
    is_poor = judgement.ahead > _POOR * np.minimum(judgement.change, judgement.deviation)
    is_poor &= judgement.model > _POOR * judgement.deviation
    if poor := [observed[place].name for place in np.array(plant.roles.predicted)[is_poor]]:
        yield (
            f"it predicts {', '.join(poor)} hardly better than a constant does; "
            "a signal that moves the plant may be missing, or the period far too short"
        )


def _of_excitation(found: Identification) -> Iterator[str]:
    plant, labels = found.plant, action_labels(found.plant.spec)
    actions = np.vstack([record.inputs for record in plant.records])
    ranges = (plant.spec.action.high - plant.spec.action.low).ravel()
    moves, answers = varies(actions), feedback_share(plant.records, plant.roles.predicted, ())
    for index, label in enumerate(labels):
        low, high = actions[:, index].min(), actions[:, index].max()
        if not moves[index]:
            yield f"{label.name} stays at {label.amount(low)}, so the model knows no effect of it"
            continue
        if found.evidence[index] <= CLEAR_EFFECT:
            yield (
                f"the effect of {label.name} does not stand out from the noise; "
                "record larger or longer steps of it"
            )
        elif high - low < _NARROW * ranges[index]:
            yield f"{label.name} moves only from {label.span(low, high)}; the rest is a guess"
        if answers[index] > _FEEDBACK_ALONE:
            yield (
                f"{label.name} only answers the measurements, so the data hardly tell the plant "
                "from its controller; record steps of the setpoint or of the action"
            )
    for one, other in combinations(np.flatnonzero(moves), 2):
        if abs(np.corrcoef(actions[:, one], actions[:, other])[0, 1]) > _TOGETHER:
            yield (
                f"{labels[one].name} and {labels[other].name} move together, so the model cannot "
                "tell their effects apart; record each moving alone"
            )
