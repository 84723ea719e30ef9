"""Runs episodes on an on-device target: the device runs the policy in its own loop."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from itertools import islice
from typing import Any

import numpy as np

from lexci.config.compatibility import NO_PARAMETER_NOISE
from lexci.core.arrays import PLAIN, Array
from lexci.core.checks import check_episode, non_finite
from lexci.core.episode import Episode
from lexci.core.errors import DataError, LexciError, UsageError, describe
from lexci.core.job import Assignment, Job, Upload
from lexci.core.loop_state import LoopState
from lexci.core.on_device import EpisodeRequest, Limits, Recording
from lexci.core.spec import Spec
from lexci.core.text import printable
from lexci.minion.control.bench import Bench, UnsafeError
from lexci.minion.control.exploration.explorer import Explorer
from lexci.minion.control.guard import Ending
from lexci.minion.control.messages import Doing, Recorded
from lexci.minion.control.runners.episode import RunningEpisode
from lexci.targets.opening import target_key
from lexci.targets.results import extra

_SAFE_STATE_HEAD_START = 0.25  # seconds
_TOLERANCE = 1e-5  # of a limit, for a device that holds it in float32


class DeviceRunner:
    live = False  # it is idle between two jobs

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        spec = bench.spec
        self._limits = Limits(
            action_low=spec.action.low.ravel(),
            action_high=spec.action.high.ravel(),
            max_action_change=np.array(spec.loop.max_change or [np.inf] * spec.action.size),
            observation_low=bench.guard.observation_limits[0],
            observation_high=bench.guard.observation_limits[1],
        )
        self._set_limits = extra(bench.target, "set_limits")
        safety = bench.config.safety
        limited = safety.action_low or safety.action_high or safety.action_rate
        if self._set_limits is None and (bench.hardware or limited or safety.observation_limits):
            raise bench.config.error(
                target_key(bench.config), "needs set_limits(limits), which returns those in force"
            )

    def run(self, work: Sequence[Assignment]) -> None:
        (assignment,) = work
        job, bench, port = assignment.job, self._bench, self._bench.port
        if job.exploration.kind == "parameter":
            raise UsageError(f"the master's exploration.kind {NO_PARAMETER_NOISE}")
        safety, steps = bench.config.safety, bench.steps_allowed(job)
        port.send(Doing("resetting"))
        port.watch("reset", safety.reset_timeout_seconds)
        self._confirm_limits()
        actor = _Actor(bench, assignment)
        made = any(track.reference is None for track in bench.spec.loop.tracks)
        references = list(islice(bench.references.of_episode(job.seed), steps)) if made else None
        request = EpisodeRequest(
            policy=assignment.policy,
            seed=job.seed,
            max_steps=steps,
            exploration=job.exploration,
            parameters=dict(job.parameters),
            should_stop=port.halted,
            act=actor,
            export=assignment.export,
            references=None if references is None else np.array(references),
        )
        assignment.policy.reset()
        port.send(Doing("running"))
        step_seconds = bench.spec.period or safety.step_timeout_seconds
        port.watch("run_episode", safety.reset_timeout_seconds + steps * step_seconds)
        recording = extra(bench.target, "run_episode")(request)
        # The safe state goes first. If it is slow, or hangs, the recording does not wait for it.
        safe = threading.Event()
        with ThreadPoolExecutor(1) as beside:
            beside.submit(safe.wait, _SAFE_STATE_HEAD_START)
            handed_in = beside.submit(self._hand_in, recording, job, actor, steps)
            try:
                bench.safe_state()
            finally:
                safe.set()
        handed_in.result()

    def abandon(self) -> None:
        """No episode outlasts its job."""

    def _confirm_limits(self) -> None:
        """Before each episode, since a device that has restarted may have lost them."""
        if self._set_limits is None:
            return
        given = Limits(**{name: values.copy() for name, values in vars(self._limits).items()})
        confirmed = self._set_limits(given)
        for name in (limit.name for limit in fields(Limits)):
            wanted, got = getattr(self._limits, name), np.ravel(getattr(confirmed, name, np.nan))
            if got.shape != wanted.shape or not np.allclose(got, wanted, _TOLERANCE, atol=0):
                raise LexciError(f"the device was given {name} {wanted} but confirms {got}")

    def _hand_in(self, recording: Any, job: Job, actor: "_Actor", steps: int) -> None:
        bench = self._bench
        if not isinstance(recording, Recording):
            raise DataError(f"run_episode returned {type(recording).__name__}, not a Recording")
        breach = None
        if len(recording.rewards):
            episode, unscored = self._scored(self._episode(recording, actor))
            breach = self._breach(episode)
            ending = self._ending(episode, breach or printable(recording.fault), steps, unscored)
            episode = replace(episode, **bench.episode_fields(job, ending, episode.rewards))
            for part in episode.parts(job.fragment_steps or len(episode)):
                is_last = part.first_step + len(part) == len(episode)
                completes = is_last and not episode.interrupted
                bench.port.send(Recorded(Upload(part, job, completes, bench.hardware)))
            fault = episode.detail if episode.cause == "fault" else ""
        else:
            fault = recording.fault or ("" if bench.port.halted() else self._why_empty(recording))
        if fault:
            raise UnsafeError(fault) if breach else LexciError(fault)

    def _why_empty(self, recording: Recording) -> str:
        bench, seen = self._bench, recording.observations
        if isinstance(seen, list) and seen:
            first = np.concatenate(bench.spec.read(seen[0]), axis=None)
            if trip := bench.guard.trip(first):
                return f"after reset, {trip}"
        return "the recording is empty"

    def _episode(self, recording: Recording, actor: "_Actor") -> Episode:
        spec, steps = self._bench.spec, len(recording.rewards)

        def actions(values: Any) -> Array:
            if spec.action_parts:
                values = [spec.flat_action(each) for each in values]
            array = np.array(values, dtype=spec.action.dtype)
            if array.dtype.kind != "f" and not np.array_equal(array, values):
                array = np.array(values, np.float64)  # kept as it is, to be set aside
            return array.reshape(-1, *spec.action.shape) if array.ndim < 3 else array

        given = recording.observations
        if isinstance(given, dict):
            signals = {s.name: np.array(given[s.name], s.dtype) for s in spec.observations}
        else:
            columns = zip(spec.observations, zip(*map(spec.read, given), strict=True), strict=True)
            signals = {signal.name: np.array(values) for signal, values in columns}
        proposed = recording.proposed_actions
        flags, likelihoods = recording.interventions, recording.log_likelihoods
        draws = None
        if has_acted := proposed is None and len(actor.steps) >= steps:
            proposed, flags, likelihoods, drawn = zip(*actor.steps[:steps], strict=True)
            unused = actor.episode.unused_columns
            draws = None if "draws" in unused else actions(drawn)
            likelihoods = None if "log_likelihoods" in unused else likelihoods
        elif proposed is None and spec.loop.delay:
            raise DataError("under an action delay, a Recording needs its proposed_actions")
        episode = Episode(
            id=actor.episode.id,
            observations=signals if spec.keyed else signals[PLAIN],
            actions=actions(recording.actions),
            rewards=np.array(recording.rewards),
            terminated=recording.terminated,
            timestamps=None if recording.timestamps is None else np.array(recording.timestamps),
            aux={name: np.array(values, np.float64) for name, values in recording.aux.items()},
            context=np.zeros((steps + 1, spec.context_size)) if spec.context_size else None,
            proposed_actions=None if proposed is None else actions(proposed),
            draws=draws,
            interventions=None if flags is None else np.array(flags, np.uint8),
            log_likelihoods=None if likelihoods is None else np.array(likelihoods, np.float32),
        )
        check_episode(episode, spec)
        if spec.context_size:
            job, remembered = actor.episode.assignment.job, recording.remembered_actions
            if spec.loop.tracks and has_acted:
                remembered = actor.remembered[:steps]
            elif spec.loop.tracks:
                _require_columns(recording, job, spec)
            episode = replace(episode, context=self._context(episode, job, remembered))
        return episode

    def _scored(self, episode: Episode) -> tuple[Episode, str]:
        """With a task's rewards; or else as it is, and why it cannot have them."""
        if (reward := self._bench.reward) is None or non_finite(episode, self._bench.spec):
            return episode, ""
        try:
            return reward.rescored(episode), ""
        except Exception as error:  # of the user's function; the steps are kept
            return episode, describe(error)

    def _context(self, episode: Episode, job: Job, remembered: Any) -> Array:
        """The loop's state at each step, worked out again from the recording."""
        spec, low, high = self._bench.spec, self._limits.action_low, self._limits.action_high
        state, observations = LoopState(spec), spec.flatten(episode.observations)
        proposed = episode.actions if episode.proposed_actions is None else episode.proposed_actions
        own = np.array(episode.actions if remembered is None else remembered, spec.action.dtype)
        if own.size != episode.actions.size:
            raise DataError(f"remembered_actions has {own.size} values, not {episode.actions.size}")
        references = self._bench.references.of_episode(job.seed)
        inputs = [state.input(observations[0], next(references))]
        for step, applied in enumerate(episode.actions):
            state.limit_rate(state.delay(np.clip(proposed[step].ravel(), low, high)))
            state.advance(observations[step], applied.ravel(), own[step].ravel())
            inputs.append(state.input(observations[step + 1], next(references)))
        return np.array(inputs, spec.input_dtype)[:, spec.observation_size :]

    def _breach(self, episode: Episode) -> str | None:
        """How the device has ignored its limits, if it has."""
        spec, limits = self._bench.spec, self._limits
        actions = episode.actions.reshape(len(episode), -1).astype(np.float64)
        slack = _TOLERANCE * np.maximum(np.abs(limits.action_low), np.abs(limits.action_high))
        changes = np.diff(actions, axis=0, prepend=[spec.loop.rest_action or actions[0]])
        if np.any((actions < limits.action_low - slack) | (actions > limits.action_high + slack)):
            return "the device applied an action outside its bounds"
        if (
            allowed := spec.allowed(spec.flatten(episode.observations)[:-1])
        ) is not None and np.any(spec.chosen(actions) > allowed):
            return "the device applied an action that its mask forbids"
        if np.any(np.abs(changes) > limits.max_action_change + slack):
            return "the device changed an action faster than its rate limit"
        if len(episode) > (self._bench.max_episode_steps or len(episode)):
            return f"the device went on for {len(episode)} steps, past target.max_episode_steps"
        seen = spec.flatten(episode.observations)[:-1]
        outside = ((seen < limits.observation_low) | (seen > limits.observation_high)).any(axis=1)
        if outside.any():
            return f"the device went on although {self._bench.guard.trip(seen[outside.argmax()])}"
        return None

    def _ending(self, episode: Episode, fault: str, steps: int, unscored: str) -> Ending:
        bench = self._bench
        bad = non_finite(episode, bench.spec) or unscored
        if fault or bad:
            return Ending(cause="fault", detail=fault or bad, set_aside=bad)
        last = bench.spec.flatten(episode.observations)[-1]
        if ending := bench.guard.ending(last, 0.0, episode.terminated, False):
            return ending
        return Ending(cause="stop" if bench.port.halted() and len(episode) < steps else "")


def _require_columns(recording: Recording, job: Job, spec: Spec) -> None:
    """Those without which a tracking policy's input cannot be worked out."""
    if spec.loop.max_change and recording.proposed_actions is None:
        raise DataError("with task.track and a rate limit, a Recording needs its proposed_actions")
    if job.exploration.kind == "held" and recording.remembered_actions is None:
        raise DataError("with task.track and held noise, a Recording needs its remembered_actions")


class _Actor:
    """`EpisodeRequest.act`. It remembers what it proposed."""

    def __init__(self, bench: Bench, assignment: Assignment) -> None:
        self._bench = bench
        self._explorer = Explorer(assignment.job, assignment.policy)
        self.episode = RunningEpisode(bench, bench.parts, assignment)
        self.episode.take(assignment)
        self.steps: list[tuple[Array, int, float, Array]] = []
        self.remembered: list[Array] = []
        self._done: tuple[Array, Array, float, int] | None = None  # in the last step

    def __call__(self, observation: Any) -> Any:
        spec = self._bench.spec
        self.episode.observe(np.concatenate(spec.read(observation), axis=None))
        if self._done is None:
            self.episode.show_start(self.episode.input)
        elif self._bench.port.ring.watched:
            self.episode.show_step(len(self.steps), self.episode.input, self._done, {})
        proposed, likelihood = self._explorer.propose(self.episode.input)
        applied, proposed, _, flags = self.episode.act(proposed, observation)
        self._done = applied, proposed, np.nan, flags  # only the recording has the rewards
        draw = np.full(proposed.shape, self._explorer.draw)
        self.steps.append((proposed, flags, likelihood, draw))
        self.remembered.append(self.episode.remembered)
        return spec.for_target(applied)
