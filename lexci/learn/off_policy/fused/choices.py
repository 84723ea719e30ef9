"""The update's arithmetic on discrete choices. lexci.learn.networks.terms has the idea.

Without choices, all of it has nothing to do.
"""

import math
from typing import NamedTuple

from lexci.core.arrays import Array
from lexci.learn.networks.terms import MASKED
from lexci.learn.off_policy.fused.simd import LANES, kernel, load, store, vector


class Choices(NamedTuple):
    terms: Array
    starts: Array  # of each discrete value's entries, then the end
    # These three are (choices, batch).
    chances: Array  # the actor's
    log_chances: Array
    worths: Array  # of each choice, where the other values are as the actor draws them
    shares: Array  # (terms, batch)
    entropy: Array  # (batch,)


@kernel
def _softmax(out: Array, logits: Array, allowed: Array, start: int, stop: int, at: int) -> float:
    """Of one value in one row. It leaves the logarithms in `logits`, and returns the entropy."""
    largest, total, entropy = -math.inf, 0.0, 0.0
    for entry in range(start, stop):
        if len(allowed) and not allowed[entry, at] > 0:
            logits[entry, at] = MASKED
        largest = max(largest, logits[entry, at])
    for entry in range(start, stop):
        logits[entry, at] -= largest
        out[entry, at] = math.exp(logits[entry, at])
        total += out[entry, at]
    log_total = math.log(total)
    for entry in range(start, stop):
        logits[entry, at] -= log_total
        out[entry, at] /= total
        entropy -= out[entry, at] * logits[entry, at]
    return entropy


@kernel
def share_out(choices: Choices, chances: Array) -> None:
    """Leaves each term's share."""
    for term in range(1, len(choices.terms)):
        for column in range(0, chances.shape[1], LANES):
            share = vector(1.0)
            for entry in choices.terms[term]:
                if entry < len(chances):
                    share = share * load(chances, entry, column)
            store(choices.shares, term, column, share)


@kernel
def choose(choices: Choices, outputs: Array, first: int, allowed: Array, rows: int) -> None:
    """From the actor's outputs, whose logits begin at `first`, to its chances and their shares."""
    starts, log_chances = choices.starts, choices.log_chances
    for at in range(rows if len(log_chances) else 0):
        for entry in range(len(log_chances)):
            log_chances[entry, at] = outputs[first + entry, at]
        entropy = 0.0
        for value in range(len(starts) - 1):
            start, stop = starts[value], starts[value + 1]
            entropy += _softmax(choices.chances, log_chances, allowed, start, stop, at)
        choices.entropy[at] = entropy
    share_out(choices, choices.chances)


@kernel
def add_terms(choices: Choices, outputs: Array, columns: int) -> None:
    """A critic's first output becomes the whole sum."""
    for term in range(1, len(choices.terms)):
        for column in range(0, columns, LANES):
            part = load(outputs, term, column) * load(choices.shares, term, column)
            store(outputs, 0, column, load(outputs, 0, column) + part)


@kernel
def spread_slope(choices: Choices, slope: Array, columns: int) -> None:
    """From the gradient at that sum, in the first row, to that at each output."""
    for term in range(1, len(choices.terms)):
        for column in range(0, columns, LANES):
            store(slope, term, column, load(slope, 0, column) * load(choices.shares, term, column))


@kernel
def add_worths(choices: Choices, outputs: Array, slope: Array, rows: int) -> None:
    """The gradient of a critic's sum by the chances, times its weight, which is -rows * slope."""
    chances, worths = choices.chances, choices.worths
    for term in range(1, len(choices.terms)):
        for entry in choices.terms[term]:
            for column in range(0, rows if entry < len(chances) else 0, LANES):
                part = load(outputs, term, column) * load(slope, 0, column) * float(-rows)
                for other in choices.terms[term]:
                    if other != entry and other < len(chances):
                        part = part * load(chances, other, column)
                store(worths, entry, column, load(worths, entry, column) + part)


@kernel
def follow_worths(
    choices: Choices, allowed: Array, temperature: float, slope: Array, first: int, rows: int
) -> float:
    """Returns the choices' loss, and leaves its gradient at the logits, from the row `first` on."""
    starts, worths, wanted, loss = choices.starts, choices.worths, choices.shares, 0.0
    for at in range(rows):
        for entry in range(len(worths)):
            worths[entry, at] /= temperature
        for value in range(len(starts) - 1):
            _softmax(wanted, worths, allowed, starts[value], starts[value + 1], at)
        for entry in range(len(worths)):
            off = choices.chances[entry, at] - wanted[entry, at]
            slope[first + entry, at] = temperature * off / rows
            loss -= wanted[entry, at] * choices.log_chances[entry, at]
    for entry in range(len(worths)):
        for at in range(worths.shape[1]):
            worths[entry, at] = 0.0
    return temperature * loss / rows
