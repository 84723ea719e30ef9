"""Held excitation: random steps on the action, which a plant follows and a model learns from."""

from dataclasses import replace

import numpy as np

from lexci.core.arrays import Array
from lexci.core.job import REDRAW_CHANCE, Job
from lexci.core.loop_state import LoopState
from lexci.core.spec import Loop, Spec

_STREAM = 3  # keeps these draws apart from the reset's, the noise's and the relabelling's


class Excitation:
    """Of one episode. The controller never learns of it, and meets it as it would meet a load.

    A policy that remembered the excited action would build on it, and the steps would add up.
    """

    def __init__(self, spec: Spec) -> None:
        loop, self._spec = spec.loop, spec
        path = Loop(delay=loop.delay, max_change=loop.max_change, rest_action=loop.rest_action)
        self._without = LoopState(replace(spec, loop=path))  # the action's way, were there none
        self._held: Array | None = None
        self._lots = np.ones((len(spec.discrete), 2))  # whether to choose otherwise, and what

    def take(self, job: Job) -> None:
        self._settings, self._step = job.exploration, 0
        self._rng = np.random.default_rng([job.seed, _STREAM])

    def excited(self, chosen: Array, flat_input: Array) -> Array:
        """This step's action. Sigma is the chance that a discrete value holds a random choice."""
        spec, size = self._spec, self._spec.action.size
        fresh, due = self._rng.standard_normal(size), self._rng.random(size) < REDRAW_CHANCE
        due |= self._held is None
        self._held = fresh if self._held is None else np.where(due, fresh, self._held)
        sigma = self._settings.held_sigma(self._step)
        self._step += 1
        action: Array = chosen + sigma * spec.policy_range[1] * self._held
        allowed = spec.choosable(flat_input)
        for value, lots in zip(spec.discrete, self._lots, strict=True):
            if due[value.place]:
                lots[:] = self._rng.random(2)
            action[value.place] = chosen[value.place]
            if lots[0] < sigma:
                among = np.arange(value.count)[... if allowed is None else allowed[value.entries]]
                action[value.place] = value.first + among[int(lots[1] * len(among))]
        return action

    def remembered(self, chosen: Array, replaced: Array | None) -> Array:
        """The policy's own action in this step, from what it chose or what a hook put instead."""
        centre, half_range = self._spec.policy_range
        own: Array = np.minimum(np.maximum(chosen, centre - half_range), centre + half_range)
        if self._spec.loop.max_correction:
            return own
        own = self._without.limit_rate(self._without.delay(own))
        own = (own if replaced is None else replaced).astype(self._spec.action.dtype)
        self._without.advance(np.empty(0), own)
        return own
