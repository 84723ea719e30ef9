"""What `lexci check` finds out about an open target, a line for each finding."""

import time
from collections.abc import Iterator

import numpy as np

from lexci.config.schema import Config
from lexci.core.arrays import named
from lexci.core.episode import Episode
from lexci.core.errors import LexciError, describe
from lexci.core.job import Assignment, Upload
from lexci.core.joint import own_signals
from lexci.core.spec import ACHIEVED_GOAL, DESIRED_GOAL, Spec
from lexci.data.postprocess.agents import postprocessed
from lexci.export.labels import labels
from lexci.minion.standalone import StandaloneMinion
from lexci.task.naming import name_at

_LISTED = 24


def describe_kind(minion: StandaloneMinion) -> str:
    hello, spec = minion.hello, minion.hello.spec
    longest = hello.max_episode_steps
    return (
        f"target: {'on-device' if minion.on_device else 'stepped'} "
        f"{'hardware' if hello.hardware else 'simulator'}, "
        + (f"episodes of at most {longest} steps" if longest else "no longest episode")
        + (f", period {spec.period:g} s" if spec.period else "")
        + (f", {hello.copies} copies" if hello.copies > 1 else "")
    )


def describe_signals(spec: Spec) -> Iterator[str]:
    """A few named values get a line each, to be held against the wiring."""
    for signal in (*own_signals(spec), spec.action):
        low, high = signal.low.ravel(), signal.high.ravel()
        heading = f"{signal.name}: {signal.dtype} of shape {signal.shape}"
        if not 0 < len(signal.labels) <= _LISTED:
            yield f"{heading}, from {low.min():g} to {high.max():g}"
            continue
        yield heading
        discrete = {value.place for value in spec.discrete if signal is spec.action}
        for element, name in enumerate(labels([signal])):
            kind = "a choice " * (element in discrete)
            yield f"  {name}, {kind}from {low[element]:g} to {high[element]:g}"
    for track in spec.loop.tracks:
        source = "lexci makes it" if track.reference is None else name_at(spec, track.reference)
        name = name_at(spec, track.signal)
        yield f"tracked: {name}, within {track.tolerance:g}; reference: {source}"
    for bound in spec.loop.keep:
        yield f"kept: {name_at(spec, bound.signal)}, from {bound.low:g} to {bound.high:g}"


def try_episode(config: Config, minion: StandaloneMinion, assignment: Assignment) -> Iterator[str]:
    began = time.perf_counter()
    (episode,) = minion.run([assignment])
    seconds = time.perf_counter() - began
    yield (
        f"episode: {len(episode)} steps in {seconds:.3g} s, "
        f"rewards from {episode.rewards.min():.4g} to {episode.rewards.max():.4g}"
    )
    try:
        upload = postprocessed(Upload(episode, assignment.job), minion.pipeline)
    except (Exception, SystemExit) as error:
        raise LexciError(f"postprocessing failed: {describe(error)}") from None
    batches = {f" of {agent}": own.batch for agent, own in upload.agents.items()}
    counts = (
        f"{len(b or ())} transitions{of}" for of, b in (batches or {"": upload.batch}).items()
    )
    yield f"postprocessing: {', '.join(counts)}"
    yield from (f"warning: {line}" for line in _warnings(config, minion, assignment, episode))


def _warnings(
    config: Config, minion: StandaloneMinion, first: Assignment, episode: Episode
) -> Iterator[str]:
    spec, signals = minion.hello.spec, named(episode.observations)
    for signal in spec.observations:
        if np.any((signals[signal.name] < signal.low) | (signals[signal.name] > signal.high)):
            yield f"{signal.name} left the bounds of its space"
    if episode.cause == "trip":
        yield f"the episode tripped: {episode.detail}"
    if episode.missed_ticks:
        yield f"{episode.missed_ticks} ticks were missed; a step takes longer than the period"
    unpaced = minion.hello.hardware and not (minion.on_device or config.realtime.period)
    if unpaced and spec.period and episode.timestamps is not None and len(episode) > 1:
        spacing = np.diff(episode.timestamps).mean()
        if spacing < spec.period / 2:
            yield (
                f"the steps came every {spacing:.2g} s, and the target's dt is {spec.period:g} s; "
                f"set realtime.period: {spec.period:g}, or wait in step"
            )
    if config.stop.validation_success_rate is not None and episode.success is None:
        yield "no is_success was in the info so far, and stop.validation_success_rate needs it"
    if not (minion.hello.max_episode_steps or config.training.fragment_steps):
        yield "unless the target ends its episodes itself, set target.max_episode_steps"
    if config.postprocess.her is not None and minion.pipeline.judge is not None:
        achieved, desired = signals[ACHIEVED_GOAL][1:], signals[DESIRED_GOAL][:-1]
        if not np.allclose(
            minion.pipeline.judge(achieved, desired, episode.aux)[0], episode.rewards
        ):
            yield "compute_reward gives other rewards than step did, which will mislead HER"
    if not (minion.hello.hardware or config.realtime.period):
        (again,) = minion.run([first])
        if not np.array_equal(spec.flatten(again.observations), spec.flatten(episode.observations)):
            yield "the same seed gave another episode, so runs will not repeat exactly"
