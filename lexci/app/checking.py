"""Tries a config and its target before a run."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lexci.app.learners import check_learner, first_policy
from lexci.app.prefilling import ROLES, check_recordings, recorded_uploads, spec_without_target
from lexci.app.preflight import check_bench, check_fit, check_gateway, opens_target
from lexci.app.trial import Arm, Trial, open_trial, require_armed
from lexci.config.schema import Config
from lexci.core.arrays import named
from lexci.core.episode import Episode
from lexci.core.errors import LexciError, describe
from lexci.core.job import Assignment, JobKey
from lexci.core.spec import ACHIEVED_GOAL, DESIRED_GOAL, Spec
from lexci.export.labels import labels
from lexci.legacy.fit import check_same_units
from lexci.master.admission import idle_copies
from lexci.master.jobs import JobMaker
from lexci.targets.opening import is_hardware

_LISTED = 24


def check(config: Config, steps: int, arm: Arm) -> Iterator[str]:
    """Findings, a line each. Raises at the first thing that would stop a run."""
    check_learner(config)
    check_recordings(config)
    stated = check_gateway(config)
    if not opens_target(config):
        yield "config: valid"
        if stated is None and not config.recordings.given:
            yield "target: none here; the first minion brings its own"
            return
        spec = stated or spec_without_target(config)
        check_learner(config, spec)
        yield from _describe(spec)
        yield from _recordings(config, spec)
        return
    check_bench(config)
    yield "config: valid"
    if hardware := is_hardware(config):
        require_armed(config, arm)
    with open_trial(config) as trial:
        hello, spec = trial.hello, trial.hello.spec
        check_fit(config, hello)
        if stated:
            check_same_units(config, spec)
        longest = hello.max_episode_steps
        yield (
            f"target: {'on-device' if trial.on_device else 'stepped'} "
            f"{'hardware' if hardware else 'simulator'}, "
            + (f"episodes of at most {longest} steps" if longest else "no longest episode")
            + (f", period {spec.period:g} s" if spec.period else "")
            + (f", {hello.copies} copies" if hello.copies > 1 else "")
        )
        yield from _describe(spec)
        yield from _recordings(config, spec)
        # The same actions as a run's first steps: the warm-up, or noise around its first policy.
        policy = first_policy(config, spec)
        first = JobMaker(config).training(JobKey("training", 0, 0), policy, 0, steps)
        assignment = Assignment(replace(first.job, fragment_steps=None), first.policy)
        began = time.perf_counter()
        episode = trial.run(assignment)
        seconds = time.perf_counter() - began
        yield (
            f"episode: {len(episode)} steps in {seconds:.3g} s, "
            f"rewards from {episode.rewards.min():.4g} to {episode.rewards.max():.4g}"
        )
        try:
            batch = trial.pipeline(episode, assignment.job)
        except (Exception, SystemExit) as error:
            raise LexciError(f"postprocessing failed: {describe(error)}") from None
        yield f"postprocessing: {len(batch)} transitions"
        yield from (f"warning: {line}" for line in _warnings(config, trial, assignment, episode))


def _recordings(config: Config, spec: Spec) -> Iterator[str]:
    for role in ROLES:
        if getattr(config.recordings, role):
            steps = sum(len(upload.episode) for upload in recorded_uploads(config, spec, role))
            yield f"recordings.{role}: {steps:,} steps fit"


def _describe(spec: Spec) -> Iterator[str]:
    """A few named values get a line each, to be held against the wiring."""
    for signal in (*spec.observations, spec.action):
        low, high = signal.low.ravel(), signal.high.ravel()
        heading = f"{signal.name}: {signal.dtype} of shape {signal.shape}"
        if not 0 < len(signal.labels) <= _LISTED:
            yield f"{heading}, from {low.min():g} to {high.max():g}"
            continue
        yield heading
        for element, name in enumerate(labels([signal])):
            yield f"  {name}, from {low[element]:g} to {high[element]:g}"


def _warnings(config: Config, trial: Trial, first: Assignment, episode: Episode) -> Iterator[str]:
    spec, signals = trial.hello.spec, named(episode.observations)
    for signal in spec.observations:
        if np.any((signals[signal.name] < signal.low) | (signals[signal.name] > signal.high)):
            yield f"{signal.name} left the bounds of its space"
    if episode.cause == "trip":
        yield f"the episode tripped: {episode.detail}"
    if finding := idle_copies(config, trial.hello):
        yield finding
    if episode.missed_ticks:
        yield f"{episode.missed_ticks} ticks were missed; a step takes longer than the period"
    unpaced = trial.hello.hardware and not (trial.on_device or config.realtime.period)
    if unpaced and spec.period and episode.timestamps is not None and len(episode) > 1:
        spacing = np.diff(episode.timestamps).mean()
        if spacing < spec.period / 2:
            yield (
                f"the steps came every {spacing:.2g} s, and the target's dt is {spec.period:g} s; "
                f"set realtime.period: {spec.period:g}, or wait in step"
            )
    if config.stop.validation_success_rate is not None and episode.success is None:
        yield "no is_success was in the info so far, and stop.validation_success_rate needs it"
    if not (trial.hello.max_episode_steps or config.training.fragment_steps):
        yield "unless the target ends its episodes itself, set target.max_episode_steps"
    if config.postprocess.her is not None and trial.pipeline.judge is not None:
        achieved, desired = signals[ACHIEVED_GOAL][1:], signals[DESIRED_GOAL][:-1]
        if not np.allclose(
            trial.pipeline.judge(achieved, desired, episode.aux)[0], episode.rewards
        ):
            yield "compute_reward gives other rewards than step did, which will mislead HER"
    if not (trial.hello.hardware or config.realtime.period):
        again = trial.run(first)
        if not np.array_equal(spec.flatten(again.observations), spec.flatten(episode.observations)):
            yield "the same seed gave another episode, so runs will not repeat exactly"
