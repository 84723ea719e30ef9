"""Says how well a plant model predicts, and whether that is good enough to control by."""

import numpy as np

from lexci.core.arrays import Array
from lexci.learn.model_based.experience import Experience
from lexci.models.structure import CLEAR_EFFECT
from lexci.task.naming import name_at, unit_at

_POOR = 0.8  # of the signal's own change


def model_error(known: Experience) -> float:
    """The worst tracked signal's error on held-out steps, as a share of how much that changes.

    Without a tracked signal it is the best one's, since some may be noise that does not matter.
    """
    return float(_shares(known).max() if known.tracked else _shares(known).min())


def describe(known: Experience) -> str:
    structure, (ahead, errors, changes) = known.model.structure, known.model.accuracy
    parts = []
    for place in _judged(known)[:4]:
        signal = known.signals[place]
        deviation, unit = known.model.outputs.deviation[signal], unit_at(known.spec, signal)
        error, change = (f"{x[place] * deviation:.2g} {unit}".strip() for x in (errors, changes))
        parts.append(
            f"{name_at(known.spec, signal)} {ahead[place]} steps ahead to {error}, "
            f"where it changes by {change}"
        )
    delays = " and ".join(map(str, structure.delays[: known.spec.action.size]))
    return f"the plant model predicts {'; '.join(parts)}; dead time in steps: {delays}"


def shortcoming(known: Experience) -> str:
    """Why no policy should be trusted that was trained through it, or nothing."""
    size, shares = known.spec.action.size, _shares(known)
    if (known.model.evidence[:size] > CLEAR_EFFECT).sum() < min(size, max(len(known.tracked), 1)):
        return "the plant model is too poor: the actions' effect does not stand out from the noise"
    if model_error(known) > _POOR:
        name = name_at(known.spec, known.signals[_judged(known)[int(shares.argmax())]])
        return f"the plant model is too poor: it predicts {name} hardly better than a constant does"
    return ""


def _judged(known: Experience) -> list[int]:
    return known.tracked or list(range(len(known.signals)))


def _shares(known: Experience) -> Array:
    _, errors, changes = known.model.accuracy
    return (errors / np.maximum(changes, 1e-12))[_judged(known)]
