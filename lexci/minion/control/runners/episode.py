"""One episode's course from its reset to its end, whichever runner steps the plant."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.episode import Episode, Intervention
from lexci.core.errors import DataError
from lexci.core.job import AgentResult, Assignment, Baseline, Job, Upload
from lexci.core.joint import JointSpec
from lexci.core.loop_state import LoopState
from lexci.data.postprocess.agents import agent_penalties
from lexci.minion.control.baseline import Acting, given_references, start_baseline
from lexci.minion.control.bench import Bench, LoopParts
from lexci.minion.control.exploration.excitation import Excitation
from lexci.minion.control.exploration.explorer import Carryover
from lexci.minion.control.exploration.team import TeamExcitation
from lexci.minion.control.guard import Ending, all_finite
from lexci.minion.control.runners.recorder import Recorder
from lexci.task.reward import Step

GOES_ON = Ending(truncated=False)  # how a fragment ends
_BY_HOOK = int(Intervention.SHIELDED | Intervention.TAKEN_OVER)


class RunningEpisode:
    """Made just before the plant's reset, and given the first observation in `begin`.

    It takes a job, which is the whole episode or its next fragment. Each step is `act`, then the
    plant's own step, `score` and `observe`. The job ends as the guard says, or else after
    `length` steps with the `planned_ending`, and `upload` gives its answer. Arrays are flat.
    """

    def __init__(self, bench: Bench, parts: LoopParts, first: Assignment) -> None:
        """`first` has the episode's first job, which it has yet to `take`."""
        self._bench, self._guard, self._policy_spec = bench, parts.guard, first.policy.spec
        self._controller = (
            None if parts.controller is None else given_references(parts.controller, bench.spec)
        )
        self._has_state = bench.spec.context_size > 0
        self._references = bench.references.of_episode(first.job.seed)
        self._last_step: Step | None = None
        self.id = bench.new_episode_id()
        self.steps = 0  # in earlier fragments
        self.carryover: Carryover | None = None
        self._parts = parts
        self._baseline: Baseline | None = None
        self._baseline_acts: Acting | None = None
        self._excitation: Excitation | None = None
        for part in (parts.hook, parts.controller):
            if part is not None and hasattr(part, "reset"):
                part.reset()

    @cached_property
    def _state(self) -> LoopState:
        """A policy keeps to tighter limits that it was trained under, and to no looser ones."""
        own, bench = self._policy_spec, self._bench.spec
        fits = own.input_size == bench.input_size and own.loop.delay == bench.loop.delay
        fits &= len(own.loop.max_change) == len(bench.loop.max_change)
        if bench.loop.max_change or bench.loop.delay:
            fits &= own.loop.rest_action == bench.loop.rest_action
        fits &= all(map(operator.le, own.loop.max_change, bench.loop.max_change))
        return LoopState(own if fits else bench)

    @property
    def is_excited(self) -> bool:
        return self._excitation is not None

    def goes_on_under(self, job: Job) -> bool:
        return bool(job.fragment_steps) and self._bench.steps_allowed(job, self.steps) > 0

    def take(self, assignment: Assignment) -> None:
        job, self.assignment = assignment.job, assignment
        allowed = self._bench.steps_allowed(job, self.steps)
        self.length = min(allowed, job.fragment_steps or allowed)
        self.planned_ending = GOES_ON if self.length < allowed else Ending()
        squashed = assignment.policy.distribution_name == "tanh_gaussian"
        used = {
            "log_likelihoods": job.exploration.has_likelihood,
            "draws": job.exploration.kind == "policy" and squashed,
            "lateness": self._bench.config.realtime.period is not None,
            "base_actions": self._controller is not None,
        }
        if isinstance(spec := self._bench.spec, JointSpec):  # each agent has its own likelihoods
            own_noise = any(own.exploration.kind == "policy" for own in job.agents.values())
            used |= {"log_likelihoods": False, "draws": own_noise}
        self.unused_columns = {name for name in used if not used[name]}
        if (baseline := job.baseline) != self._baseline:  # else it goes on from the last fragment
            self._baseline = baseline
            self._baseline_acts = start_baseline(baseline, spec, self._parts) if baseline else None
        if job.exploration.kind == "held" or self._excitation:
            self._excitation = self._excitation or (
                TeamExcitation(spec) if isinstance(spec, JointSpec) else Excitation(spec)
            )
            self._excitation.take(job)

    def begin(self, observation: Array) -> None:
        if problem := self._guard.non_finite(observation) or self._guard.trip(observation):
            raise DataError(f"after reset, {problem}")
        self.observe(observation)

    def observe(self, observation: Array) -> None:
        """Make the policy's next `input`."""
        if self._has_state:
            observation = self._state.input(observation, next(self._references))
        self.input = observation

    def score(
        self, applied: Array, observation: Array, reward: float, info: Mapping[Any, Any] | None
    ) -> tuple[float, Mapping[Any, Any] | None]:
        """The reward and the info to record, from the target's. It comes before `observe`."""
        if (task := self._bench.reward) is None:
            return reward, info
        references = self.input[task.reference_places].astype(self._bench.spec.input_dtype)
        info = {**(info or {}), **task.aux(references, reward)}
        step, before = Step(observation, applied, references, info), self._last_step
        self._last_step = step
        if not all_finite(observation):
            return 0.0, info  # the guard names the signal, and sets the episode aside
        first = self.input[: len(observation)]
        return task(step, before or task.before_first(first, step)), info

    def act(self, proposed: Array, as_given: Any) -> tuple[Array, Array, Array | None, int]:
        """The action to apply, the whole proposal, the controller's part, and Intervention flags.

        The user's hook and controller get the observation `as_given` by the target.
        """
        guard, state, base = self._guard, self._state, None
        if self._baseline_acts is not None:
            proposed = self._baseline_acts(self.input, as_given)
        chosen, own = proposed, None
        if self._excitation:
            proposed = self._excitation.excited(chosen, self.input)
        if self._controller is None:
            applied, flags = guard.apply(proposed, as_given, state)
        else:
            base = guard.read_action(self._controller(self.input, as_given), "the controller")
            applied, flags = guard.correct(base, proposed, as_given, state)
            bound = self._bench.spec.policy_range[1]
            own, proposed = np.minimum(np.maximum(proposed, -bound), bound), base + proposed
        if self._has_state:
            if self._excitation:
                own = self._excitation.remembered(chosen, applied if flags & _BY_HOOK else None)
            state.advance(self.input[: self._bench.spec.observation_size], applied, own)
        self.remembered = applied if own is None else own  # by the policy, as its action
        return applied, proposed, base, flags

    def show_start(self, inputs: Array) -> None:
        """To the scope, after `take`."""
        if self._bench.port.ring.watched and not self.steps:
            self._bench.probe.begin(self.id, self.assignment.job, inputs)

    def show_step(
        self,
        steps: int,
        inputs: Array,
        done: tuple[Array, Array, float, int],
        info: Mapping[str, float],
    ) -> None:
        """To a scope that is watched. `steps` are those of the present job."""
        job, steps = self.assignment.job, self.steps + steps
        self._bench.probe.step(self.id, job, steps, inputs, done, info)

    def upload(
        self,
        recorder: Recorder,
        ending: Ending,
        noise_distance: float | Mapping[str, float | None] | None,
        row: int | None = None,
        missed_ticks: int = 0,
    ) -> Upload:
        """The steps of the present job so far. Of a joint spec, the distance is by agent."""
        bench, job = self._bench, self.assignment.job
        fields = recorder.fields(row, self.unused_columns)
        fields |= bench.episode_fields(job, ending, fields["rewards"])
        episode = Episode(id=self.id, first_step=self.steps, missed_ticks=missed_ticks, **fields)
        upload = Upload(episode, job, not episode.interrupted, bench.hardware)
        if not isinstance(noise_distance, Mapping):
            return replace(upload, noise_distance=noise_distance)
        penalties = agent_penalties(bench.config.safety.trip_penalty, job, episode)
        agents = {n: AgentResult(penalties.get(n), noise_distance[n]) for n in job.agents}
        return replace(upload, agents=agents)

    def pause(self, carryover: Carryover) -> None:
        """Its fragment is complete, and it waits for the next job."""
        self.steps += self.length
        self.carryover = carryover
