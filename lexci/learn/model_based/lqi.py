"""Where learning starts: linear-quadratic controllers with integral action.

Gradients through many steps explode while the loop is unstable, and over few steps they get the
sign of an inverse response wrong. From one of these controllers they do neither.
"""

from collections.abc import Iterator

import numpy as np

from lexci.core.arrays import Array
from lexci.learn.model_based.closed_loop import ClosedLoop
from lexci.learn.model_based.program import Rows

_MOVE_COSTS = np.logspace(1, 7, 13)  # of an action's change, against that of an error
_INTEGRAL_COST = 1e-3
_DISCOUNT, _ITERATIONS = 0.995, 200


def linear_controllers(loop: ClosedLoop) -> Iterator[Array]:
    """From bold to gentle, each as weights on [the actor's inputs, 1]."""
    states, dynamics, errors = _linearised(loop)
    count, size, tracks = len(states) + 1, loop.applied.count, loop.errors.count
    unit = np.eye(count + size)
    moves = unit[count:] - unit[[states[loop.proposed[i].ago(1)] for i in range(size)]]
    integrals = unit[[states[loop.integrals[i]] for i in range(tracks)]]
    stage = errors.T @ errors + _INTEGRAL_COST * integrals.T @ integrals
    stages = stage + _MOVE_COSTS[:, None, None] * (moves.T @ moves)
    value = np.zeros((len(stages), count, count))
    for _ in range(_ITERATIONS):  # Riccati's, for all at once
        whole = stages + _DISCOUNT * dynamics.T @ value @ dynamics
        gains = -np.linalg.solve(whole[:, count:, count:], whole[:, count:, :count])
        value = whole[:, :count, :count] + whole[:, :count, count:] @ gains
        value = (value + value.swapaxes(1, 2)) / 2
    yield from gains @ _from_inputs(loop, states)


def _linearised(loop: ClosedLoop) -> tuple[dict[Rows, int], Array, Array]:
    """The state is its rows and 1. The next state and the errors are linear in [state, action]."""
    known, size = loop.known, loop.applied.count
    model, structure, (centre, half_range) = (
        known.model,
        known.model.structure,
        known.spec.policy_range,
    )
    longest = loop.delay + max(lag for _, lag in structure.input_lags) + 1
    rows = [
        loop.signals[i].ago(lag)
        for lag in range(structure.order)
        for i in range(loop.signals.count)
    ]
    rows += [loop.proposed[i].ago(lag) for lag in range(1, longest + 1) for i in range(size)]
    rows += [each[i] for each in (loop.references, loop.integrals) for i in range(each.count)]
    states = {row: index for index, row in enumerate(rows)}
    unit = np.eye(len(rows) + 1 + size)
    one, value = unit[len(rows)], {row: unit[index] for row, index in states.items()}
    value |= {loop.proposed[i]: unit[len(rows) + 1 + i] for i in range(size)}
    past = [value[row] for row in rows[: len(structure.output_lags)]]
    for index, lag in structure.input_lags:
        if index < size:
            physical = (
                value[loop.proposed[index].ago(loop.delay + lag)] * half_range[index]
                + centre[index] * one
            )
        else:
            mean, deviation = (
                part[known.signals[known.tracked[index - size]]] for part in model.outputs
            )
            physical = value[loop.references[index - size]] * deviation + mean * one
        past.append((physical - model.inputs.mean[index] * one) / model.inputs.deviation[index])
    changes = model.linearised @ np.array([*past, one])
    errors = np.array(
        [
            value[loop.references[i]] - value[loop.signals[place]]
            for i, place in enumerate(known.tracked)
        ]
    )
    errors *= known.tolerances_per_unit[:, None]
    following = {
        loop.signals[i]: value[loop.signals[i]] + change for i, change in enumerate(changes)
    }
    for index, error in enumerate(errors):
        following[loop.references[index]] = value[loop.references[index]]
        following[loop.integrals[index]] = value[loop.integrals[index]] + error
    dynamics = [following[row] if row in following else value[row.next] for row in rows]
    return states, np.array([*dynamics, one]), errors


def _from_inputs(loop: ClosedLoop, states: dict[Rows, int]) -> Array:
    """The state from [the actor's inputs, 1]. The oldest value seen stands for older ones."""
    unit = np.eye(len(loop.inputs) + 1)
    seen = {
        row: (unit[i] - shift * unit[-1]) / factor
        for i, (row, factor, shift) in enumerate(loop.inputs)
    }
    value = {loop.integrals[i]: seen[loop.integrals[i]] for i in range(loop.integrals.count)}
    for index, (place, factor) in enumerate(
        zip(loop.known.tracked, loop.known.tolerances_per_unit, strict=True)
    ):
        value[loop.references[index]] = seen[loop.seen[place]] + seen[loop.errors[index]] / factor
    for row in states:  # newest first
        if row in value:
            continue
        if row.start < loop.seen.start:
            alike = loop.seen[row.start - loop.signals.start].ago(-row.ahead)
        else:
            alike = loop.remembered[row.start - loop.proposed.start].ago(-row.ahead - loop.delay)
        value[row] = seen.get(row, seen.get(alike, value.get(row.next, 0 * unit[-1])))
    return np.array([*(value[row] for row in states), unit[-1]])
