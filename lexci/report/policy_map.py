"""A policy's actions over pairs of its inputs, with the others held at an operating point."""

import base64
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.episode import Episode
from lexci.core.loop_state import input_places
from lexci.core.policy import Policy
from lexci.core.signal_values import Value, is_image, observed_values, values_of

_SETTLING_STEPS = 10  # for which a recurrent policy gets each input
_LEVELS = 2**16 - 1
_INPUTS, _ACTIONS, _POINTS = 6, 8, 41
_WIDE_INPUTS, _WIDE_POINTS = 3, 21  # for a policy with images or very many inputs
_WIDE = 500
_PROBES = 8
_VALUES_AT_A_TIME = 2**22
_PATH_POINTS = 1001


class PolicyMap:
    """`seen` has the lowest and highest of each observed value, and `episode` is a typical one."""

    def __init__(self, policy: Policy, episode: Episode, seen: tuple[Array, Array]) -> None:
        self._policy, self._seen = policy, seen
        spec = policy.spec
        self._path = spec.flatten(episode.observations, episode.context)
        self._held = np.quantile(self._path, 0.5, axis=0, method="nearest").astype(float)
        for signal in filter(is_image, spec.observations):
            place = spec.places[signal.name]
            self._held[place] = self._path[len(self._path) // 2, place]
        self._mask = spec.mask or slice(0, 0)
        self._held[self._mask] = 1
        self._places = input_places(spec)
        self._wide = spec.input_size > _WIDE

    def describe(self, wanted: Sequence[str] = ()) -> dict[str, Any] | None:
        """The `wanted` inputs, then those that move the action most. None if there are none."""
        spec, mask = self._policy.spec, self._mask
        values = [v for v in observed_values(spec) if not mask.start <= v.place < mask.stop]
        chosen = [value for name in wanted for value in values if value.name == name]
        varied = [v for v in values if np.less(*(s[v.place] for s in self._seen))][:_WIDE]
        ranked = sorted(varied, key=self._influence, reverse=True)
        inputs = list({v.place: v for v in (*chosen, *ranked)}.values())
        if not (inputs := inputs[: _WIDE_INPUTS if self._wide else _INPUTS]):
            return None
        axes = [self._axis(value, _WIDE_POINTS if self._wide else _POINTS) for value in inputs]
        centre, half_range = spec.policy_range
        low, high = centre - half_range, centre + half_range
        grids = {}
        for indices in itertools.combinations(range(len(inputs)), min(2, len(inputs))):
            points = np.stack(np.meshgrid(*(axes[i] for i in indices), indexing="ij"), -1)
            places = [inputs[i].place for i in indices]
            actions = self._actions(self._held[None], places, points.reshape(-1, len(places)))
            levels = np.round(_LEVELS * (actions - low) / (high - low)).astype("<u2")
            columns = levels.T[:_ACTIONS]
            grids[",".join(map(str, indices))] = [
                base64.b64encode(column.tobytes()).decode() for column in columns
            ]
        path = self._path[:: -(-len(self._path) // _PATH_POINTS)]
        return {
            "inputs": [
                {**v._asdict(), "axis": axis, "held": self._held[v.place], "path": path[:, v.place]}
                for v, axis in zip(inputs, axes, strict=True)
            ],
            "actions": [
                value._replace(low=low[value.place], high=high[value.place])._asdict()
                for value in values_of(spec.action)[:_ACTIONS]
            ],
            "grids": grids,  # by inputs and action: levels from low to high, the last input fastest
            "others": len(values) - len(inputs),
            "images": any(map(is_image, spec.observations)),
            "masked": mask.stop > 0,
            "residual": bool(spec.loop.max_correction),
            "settling_steps": _SETTLING_STEPS if self._policy.new_memory() else 0,
        }

    def _axis(self, value: Value, points: int) -> Array:
        low, high = (float(side[value.place]) for side in self._seen)
        if low == high:  # a constant that was asked for by name
            low, high = np.fmax(value.low, low - 1), np.fmin(value.high, high + 1)
        axis = np.linspace(low, high, points)
        return np.unique(axis.round()) if value.whole else axis

    def _influence(self, value: Value) -> float:
        """How far the actions move as this value alone sweeps its range, along the episode."""
        states = self._path[np.linspace(0, len(self._path) - 1, _PROBES).astype(int)].astype(float)
        states[:, self._mask] = 1
        sweep = self._axis(value, 5)
        # A short sweep too, since any of several values may saturate the action in a whole one.
        own = states[:, value.place, None]
        points = np.hstack([own + share * (sweep - own) for share in (1, 0.1)]).reshape(-1, 1)
        actions = self._actions(states.repeat(2 * len(sweep), 0), [value.place], points)
        spans = np.ptp(actions.reshape(2 * _PROBES, len(sweep), -1), axis=1)
        return float((spans / self._policy.spec.policy_range[1]).mean())

    def _actions(self, around: Array, places: list[int], points: Array) -> Array:
        """With the values at `places` set to each point. `around` has one row, or one for each."""
        policy, spec = self._policy, self._policy.spec
        around = np.broadcast_to(around, (len(points), spec.input_size))
        count, parts = max(1, _VALUES_AT_A_TIME // spec.input_size), []
        for start in range(0, len(points), count):
            inputs = around[start : start + count].copy()
            inputs[:, places] = points[start : start + count]
            self._put_at_rest(inputs)
            memory = policy.new_memory(len(inputs))
            for _ in range(1 if memory is None else _SETTLING_STEPS):
                actions = policy.modes_of(policy.features_in_parallel(inputs, memory), inputs)
                if memory is not None:
                    policy.remember(memory, actions)
            parts.append(actions)
        return np.concatenate(parts)

    def _put_at_rest(self, inputs: Array) -> None:
        """Let the histories repeat the observation, and the errors follow from it."""
        places, earlier = self._places, self._places.observations[1:]
        inputs[:, earlier[earlier >= 0]] = inputs[:, np.nonzero(earlier >= 0)[1]]
        for number, track in enumerate(self._policy.spec.loop.tracks):
            reference = places.references[number]
            if track.reference is not None:
                inputs[:, reference] = inputs[:, track.reference]
            error = (inputs[:, reference] - inputs[:, track.signal]) / track.tolerance
            inputs[:, places.errors[:, number]] = error[:, None]
