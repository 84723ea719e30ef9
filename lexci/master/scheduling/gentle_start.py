"""Who acts until a learned policy does, and how strongly held noise excites the plant."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from lexci.config.schema import Config
from lexci.core.arrays import Array
from lexci.core.episode import Episode
from lexci.core.job import Assignment, Exploration, Upload
from lexci.core.learner import State
from lexci.core.spec import Spec
from lexci.master.baseline import baseline_of, standby_policy
from lexci.task.naming import observation_limits

# Sigmas, as fractions of half the action's range.
_FIRST, _LEAST, _MOST = 0.02, 0.01, 0.4
_USUAL = 0.1
_AROUND_A_BASELINE = 0.03  # it may be all that holds an unstable plant, and it moves the plant too
_RAMP_STEPS = 100
_FAR, _NEAR = 0.55, 0.7  # of the way to a bound: sigma grows below the one, and shrinks beyond
_GROWTH = 2.0  # from one episode to the next, at most


@dataclass
class _Levels:
    ceiling: float  # that the episodes so far allow
    reached: float = _FIRST
    harmless: float = _MOST  # well below any that has tripped the plant by itself
    room_used: float = 0.0  # in the last episode


def rescaled_levels(state: State, factor: float) -> State:
    """A `GentleStart`'s state for another range. Only a trip limits how far it may grow again."""
    levels = _Levels(**state.values)
    levels.ceiling, levels.reached = levels.ceiling * factor, levels.reached * factor
    levels.harmless *= factor if levels.harmless < _MOST else 1.0
    return State({}, asdict(levels))


class GentleStart:
    """It changes a training job that was made as usual."""

    def __init__(self, config: Config, spec: Spec) -> None:
        self._config, self._spec, self._settings = config, spec, config.exploration
        self.baseline, self.policy = baseline_of(config, spec), standby_policy(config, spec)
        self._usual = _AROUND_A_BASELINE if self.baseline else _USUAL
        self._levels = _Levels(self._usual)

    def warms_up(self, steps: int) -> bool:
        return self._settings.warmup == "held" and steps < self._settings.warmup_steps

    def without_policy(self, usual: Assignment, needs_more: bool) -> Assignment:
        """`needs_more` says that the learner has not learned enough from the excitation so far."""
        levels, stated = self._levels, self._settings.kind == "held" and self._settings.sigma
        sigma = min(levels.harmless if needs_more else self._usual, levels.ceiling, stated or _MOST)
        noise = Exploration(
            "held",
            sigma,
            random_steps=usual.job.exploration.random_steps,
            first_sigma=min(levels.reached, sigma),
            ramp_steps=_RAMP_STEPS,
        )
        job = replace(usual.job, exploration=noise, baseline=self.baseline, member=None)
        job = replace(
            job, agents={n: replace(own, exploration=noise) for n, own in job.agents.items()}
        )
        return Assignment(replace(job, policy_version=self.policy.version), self.policy)

    def beside_policy(self, usual: Assignment, advised: float | None) -> Assignment:
        if self._settings.sigma is not None:
            return usual
        sigma = min(_USUAL if advised is None else advised, self._levels.ceiling)
        noise = replace(usual.job.exploration, sigma=sigma)
        return replace(usual, job=replace(usual.job, exploration=noise))

    def adapt(self, upload: Upload) -> None:
        """Allow more after an episode that kept its distance from the bounds, or else less."""
        noise, episode, levels = upload.job.exploration, upload.episode, self._levels
        if not (sigma := noise.held_sigma(len(episode) - 1)):
            return
        is_alone = noise.ramp_steps > 0  # a learned policy may work right at a bound of `keep`
        used = self._room_used(episode, *(self._kept_and_limits if is_alone else self._limits))
        if used > _NEAR:
            factor = max(_NEAR / used, 1 / _GROWTH)
        else:  # one calm episode may be luck
            factor = max(_FAR / max(used, levels.room_used, _FAR / _GROWTH), 1.0)
        if episode.cause == "trip":
            factor = 1 / _GROWTH**2
            if is_alone:
                levels.harmless = min(levels.harmless, max(sigma / _GROWTH, _FIRST))
        allowed = min(max(sigma * factor, _LEAST), _MOST)
        is_outdated = sigma > levels.ceiling  # its job went out before another's warning came
        levels.ceiling = min(levels.ceiling, allowed) if is_outdated else allowed
        levels.reached, levels.room_used = sigma, used

    def state(self) -> State:
        return State({}, asdict(self._levels))

    def restore(self, state: State) -> None:
        self._levels = _Levels(**state.values)

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        return observation_limits(self._config, self._spec)

    @cached_property
    def _kept_and_limits(self) -> tuple[Array, Array]:
        low, high = (side.copy() for side in self._limits)
        for each in self._spec.loop.keep:
            low[each.signal] = max(low[each.signal], each.low)
            high[each.signal] = min(high[each.signal], each.high)
        return low, high

    def _room_used(self, episode: Episode, low: Array, high: Array) -> float:
        """The largest share of its way to a bound that any signal has gone."""
        values = self._spec.flatten(episode.observations).astype(np.float64)
        room = np.hstack([values - low, high - values])
        room = room[:, np.isfinite(room[0]) & (room[0] > 0)]
        # A plant that starts near a bound and then leaves it is not in danger from that one.
        usual = np.maximum(room[0], np.median(room, axis=0))
        return float(((room[0] - room.min(axis=0)) / usual).max(initial=0.0))
