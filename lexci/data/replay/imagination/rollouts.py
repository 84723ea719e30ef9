"""Rollouts of the actor in a learned model of the plant (Janner et al., 2019).

Each goes on for as long as the model's members agree (Frauenknecht et al., 2024). So a simple plant
gets long ones, and a hard one gets short ones where it is understood.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from lexci.core.arrays import Array
from lexci.core.learner import State
from lexci.core.policy_log import learner_log
from lexci.core.spec import Spec
from lexci.data.replay.imagination.model import Model, Networks
from lexci.data.replay.memory import Columns, ReplayMemory

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

log = learner_log(__name__)

Actor = Callable[[Array, Array], Array]  # rows of inputs, and standard normal noise, to actions

_RENEW_AFTER = 1000  # updates
_LEAST_ROWS, _MOST_ROWS = 100, 20_000  # to fit to
_MOST_SIGNALS = 200  # inputs and actions
_FIRST_FIT, _LEAST_FIT, _FIT_PER_ROW = 1500, 50, 1.5  # steps of the optimiser
_TRUSTED_ERROR = 0.3
_ROLLOUTS, _HORIZON = 400, 50
_REWARDED_SHARE = 0.3  # of the rollouts start on the way to a good reward
_CORRELATION = 0.7  # of the actor's noise from step to step
_MOST_NOTICES = 6  # a model near the limit passes and fails in turn
_MODEL = "model"  # its part of the state


class Imagination:
    """Holds the latest rollouts: none while the model is poor."""

    _rows: Columns
    _weights: dict[str, Array]  # of the model's networks
    error: float | None  # of the latest model
    _updates_left: int
    _fitted: int  # rows that had been added at the last fit

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._notices: list[bool] = []  # whether the model was said to be in use
        self.restore(None)

    def __len__(self) -> int:
        return len(self._rows.get("rewards", ()))

    @property
    def coverage(self) -> float:
        """From 0 to 1. A few trusted steps must not stand for the whole plant."""
        return min(1.0, len(self) / (_ROLLOUTS * _HORIZON / 5))

    def serve(self, updates: int, memory: ReplayMemory, actor: Actor, rng: Generator) -> int:
        """Renew the rollouts if that is due. Returns for how many of the updates they serve."""
        if not self._updates_left:
            self._rows, self.error, self._updates_left = {}, None, _RENEW_AFTER
            spec = self._spec
            sizes = spec.input_size, spec.unit_size
            is_whole = any(np.dtype(signal.dtype).kind != "f" for signal in spec.observations)
            if spec.choices and (is_whole or spec.mask):
                self._say(
                    "its model cannot follow choices through a mask or whole-numbered signals"
                )
            elif sum(sizes) > _MOST_SIGNALS:
                self._say(f"its model takes {_MOST_SIGNALS} inputs and actions, not {sum(sizes)}")
            elif memory.capacity < _LEAST_ROWS:
                self._say(f"its model needs a replay.capacity of {_LEAST_ROWS} or more")
            elif len(memory) >= _LEAST_ROWS:
                # More threads would spin on the cores that minions need.
                with _thread_pools().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
                    self._renew(Networks.of(*sizes), memory, actor, rng)
        served = min(updates, self._updates_left)
        self._updates_left -= served
        return served

    def draw(self, fractions: Array) -> Columns:
        slots = (fractions * len(self)).astype(np.int64)
        return {name: values.take(slots, axis=0) for name, values in self._rows.items()}

    def state(self) -> State:
        values = {"error": self.error, "left": self._updates_left, "fitted": self._fitted}
        return State(self._rows | State(self._weights, {}).arrays_as(_MODEL), values)

    def restore(self, state: State | None) -> None:
        state = state or State({}, {})
        self._weights = state.arrays_of(_MODEL)
        self._rows = {n: v for n, v in state.arrays.items() if not n.startswith(f"{_MODEL}.")}
        self.error = state.values.get("error")
        self._updates_left = state.values.get("left", 0)
        self._fitted = state.values.get("fitted", 0)

    def _say(self, why: str) -> None:
        is_used = bool(len(self))
        if self._notices[-1:] != [is_used] and len(self._notices) < _MOST_NOTICES:
            self._notices.append(is_used)
            log.info("the learner uses %s imagined steps: %s", "some" if is_used else "no", why)
            if len(self._notices) == _MOST_NOTICES:
                log.info("its model passes and fails in turn; from now on see model_error")

    def _renew(
        self, networks: Networks, memory: ReplayMemory, actor: Actor, rng: Generator
    ) -> None:
        for name, ensemble in networks._asdict().items():
            if self._weights:
                ensemble.weights[:] = self._weights[name]
            else:
                ensemble.draw_weights(rng)
        fresh = max(0, memory.added - self._fitted) if self._weights else _FIRST_FIT
        steps = min(_FIRST_FIT, _LEAST_FIT + int(_FIT_PER_ROW * fresh))
        slots = _slots_to_fit(memory, rng)
        real = memory.take(slots)
        model = Model(self._spec, networks, real, slots, steps, rng)
        self._weights = {name: each.weights for name, each in networks._asdict().items()}
        self._fitted, self.error = memory.added, model.error
        limit = f", and {_TRUSTED_ERROR:.0%} is the limit"
        if model.error <= _TRUSTED_ERROR:
            self._rows = _roll_out(model, real, actor, rng)
            limit = limit if len(self) else ", but cannot follow the policy's actions"
        self._say(f"its model of the plant leaves {model.error:.0%} unexplained{limit}")


def _slots_to_fit(memory: ReplayMemory, rng: Generator) -> Array:
    """Oldest first. Of a large memory the newest rows, a sample of the others, and the endings."""
    slots = memory.filled_slots()
    if len(slots) <= _MOST_ROWS:
        return slots
    # A model that has missed a rare trip would pass for good, and teach that nothing trips.
    endings = np.flatnonzero(memory.columns["discounts"][slots] == 0)[-_LEAST_ROWS:]
    older = len(slots) - _MOST_ROWS // 2
    sample = rng.choice(older, _MOST_ROWS // 2, replace=False)
    return slots.take(np.unique(np.concatenate([endings, sample, np.arange(older, len(slots))])))


def _roll_out(model: Model, real: Columns, actor: Actor, rng: Generator) -> Columns:
    """A rollout that ends, or that the model cannot follow, makes way for a new one."""
    starts = real["inputs"][_starts(real["rewards"], rng)]
    inputs, steps = starts[0], []
    noise = rng.standard_normal((_ROLLOUTS, model.spec.unit_size))
    for others in starts[1:]:
        noise = _CORRELATION * noise + (1 - _CORRELATION**2) ** 0.5 * rng.normal(size=noise.shape)
        step, is_trusted = model.step(inputs, actor(inputs, noise), rng)
        steps.append({name: values[is_trusted] for name, values in step.items()})
        goes_on = is_trusted & (step["discounts"] > 0)
        inputs = np.where(goes_on[:, None], step["next_inputs"], others)
    return {n: np.concatenate([s[n] for s in steps], dtype=v.dtype) for n, v in real.items()}


def _starts(rewards: Array, rng: Generator) -> Array:
    """(horizon + 1, rollouts) rows. With a sparse reward, few of all rows would lead to it."""
    rows = rng.integers(len(rewards), size=(_HORIZON + 1, _ROLLOUTS))
    if (gains := rewards.astype(float) - rewards.min()).any():
        some = rows[:, : int(_REWARDED_SHARE * _ROLLOUTS)]
        rewarded = rng.choice(len(rewards), some.shape, p=gains / gains.sum())
        some[:] = np.maximum(0, rewarded - rng.integers(_HORIZON, size=some.shape))
    return rows


@functools.cache
def _thread_pools() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController  # the light install lacks it

    return ThreadpoolController()
