"""Turns the recordings that a config names into batches, as a minion would have."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from lexci.app.existing_controller import base_actions_for
from lexci.config.schema import Config
from lexci.core.arrays import Array
from lexci.core.episode import Episode
from lexci.core.errors import LexciError, describe
from lexci.core.job import AgentResult, JobKey, Upload
from lexci.core.spec import Spec
from lexci.data.postprocess.agents import agent_penalties, postprocessed
from lexci.master.persistence.recordings import DEMONSTRATIONS, PREFILL, Recordings
from lexci.master.persistence.stored_steps import with_new_penalty
from lexci.master.team.jobs import job_maker
from lexci.master.team.members import learners_with_specs
from lexci.minion.postprocessing import pipeline_maker
from lexci.offline.adaptation import Allowances
from lexci.offline.adapting import adapted_episodes, recorded_spec, spec_without_references
from lexci.offline.cycles import read_cycle
from lexci.offline.source import FRAGMENT_STEPS
from lexci.storage.run_files import is_run
from lexci.targets.describing import describe_recorded
from lexci.task.references import References, constant_references
from lexci.task.reward import TARGET_REWARD, Scorer, TargetReward, reward_of
from lexci.task.traces import is_simulated

log = logging.getLogger(__name__)

ROLES = (PREFILL, DEMONSTRATIONS)


class _Stopped(Exception):
    pass


def check_recordings(config: Config) -> list[Spec]:
    """What can be told without the target's spec. Returns their own."""
    specs = []
    for role in ROLES:
        for path in getattr(config.recordings, role):
            with config.blaming(f"recordings.{role}", LexciError):
                specs.append(recorded_spec(path))
    if specs:
        pipeline_maker(config, None)
    return specs


def spec_without_target(config: Config, stored: Spec | None = None) -> Spec:
    """That of the first recording, or of the run to resume, within the config's limits."""
    spec = stored or check_recordings(config)[0]
    if stored is None and config.task.track:
        first = (*config.recordings.prefill, *config.recordings.demonstrations)[0]
        stated = [tracked.reference for tracked in config.task.track.values()]
        spec = spec_without_references(first, [each for each in stated if isinstance(each, str)])
    return describe_recorded(config, spec)


def copy_recordings(
    config: Config, spec: Spec, recordings: Recordings, stop: Callable[[], str | None]
) -> str | None:
    """Unless the run has its copy already. Returns what `stop` gave, if that cut it short."""
    if not config.recordings.given or recordings.path.exists():
        return None

    def until_stopped(role: str) -> Iterator[Upload]:
        for upload in recorded_uploads(config, spec, role):
            if reason := stop():
                raise _Stopped(reason)
            yield upload

    roles = [role for role in ROLES if getattr(config.recordings, role)]
    try:
        recordings.save(spec, {role: until_stopped(role) for role in roles})
    except _Stopped as reason:
        return str(reason)
    except OSError as error:
        raise config.error("recordings", f"cannot be copied to the run: {error.strerror}") from None
    return None


def recorded_uploads(config: Config, spec: Spec, role: str) -> Iterator[Upload]:
    key, jobs = f"recordings.{role}", job_maker(config, spec)
    with config.blaming(key, LexciError):
        learners = learners_with_specs(config, spec)
    if any(own.postprocess.her is not None and not its.has_goals for own, its in learners):
        raise config.error(
            "postprocess.her",
            "needs goals; import the recordings with achieved_goal and desired_goal",
        )
    pipeline, rows = pipeline_maker(config, None)(spec), Counter[str | None]()
    for number, episode in enumerate(_episodes(config, spec, role)):
        seed = int(np.random.default_rng([config.seed, number]).integers(2**31))
        try:
            jobs.observe(episode)
            job = jobs.for_recording(JobKey("training", 0, number), seed)
            if config.task.given or TARGET_REWARD in episode.aux:
                episode = with_new_penalty(config, episode, job)
            penalties = agent_penalties(config.safety.trip_penalty, job, episode)
            agents = {agent: AgentResult(penalty) for agent, penalty in penalties.items()}
            upload = postprocessed(Upload(episode, job, agents=agents), pipeline)
        except (Exception, SystemExit) as error:
            problem = (
                f"has the episode {episode.id}, whose postprocessing failed: {describe(error)}"
            )
            raise config.error(key, problem) from None
        for own in config.learners:
            rows[own.policy_name] += _rows_of(config, own.policy_name, upload)
            if rows[own.policy_name] > own.replay.capacity:
                raise own.error("replay.capacity", f"is too small for all of {key}; raise it")
        # A later change of the run relabels it again, and can do without the pool's bulk.
        her = job.relabelling and replace(job.relabelling, goal_pool=None)
        yield replace(upload, job=replace(job, relabelling=her))
    if not rows.total():
        raise config.error(key, "has no step to learn from; validation episodes do not count")


def _rows_of(config: Config, policy: str | None, upload: Upload) -> int:
    if policy is None:
        return len(upload.batch or ())
    agents = upload.agents.keys() & config.policies[policy].agent_names
    return sum(len(upload.agents[agent].batch or ()) for agent in agents)


def _episodes(config: Config, spec: Spec, role: str) -> Iterator[Episode]:
    """Validation episodes stay out: they begin where this run's may."""
    reward, constants = _reward(config, spec), constant_references(config)
    with config.blaming(f"recordings.{role}", LexciError):
        for path in dict.fromkeys(getattr(config.recordings, role)):
            allowances, is_rescored, simulated = _allowances(config, spec, Path(path)), False, 0
            for episode in adapted_episodes(
                path, spec, cut=True, reward=reward, constants=constants, allowances=allowances
            ):
                is_rescored |= reward is not None and TARGET_REWARD in episode.aux
                if episode.kind == "training":
                    simulated += len(episode) * is_simulated(episode)
                    yield from episode.parts(FRAGMENT_STEPS)
            if is_rescored:
                whose = "this run's task" if config.task.given else "the target, not of their task"
                log.info("%s: its steps get the rewards of %s", path, whose)
            if simulated and not config.target.model:
                steps = f"a plant model has simulated {simulated:,} of its steps"
                log.warning("%s: %s, and the learner takes them for real ones", path, steps)


def _reward(config: Config, spec: Spec) -> Scorer | None:
    """Without a target or a task of its own, an offline run goes by the recorded rewards."""
    has_no_task = config.target.given and not (config.task.given or spec.loop.tracks)
    return TargetReward() if has_no_task else reward_of(config, spec)


def _allowances(config: Config, spec: Spec, path: Path) -> Allowances:
    """A plain log can still say which references it had, so it gets none that are drawn."""
    plans = config.algorithm.kind.plans

    def references(seed: int) -> Iterator[Array | None]:
        return References(config, spec, read_cycle).of_episode(seed)

    # A signal's mean comes from a later step, and only a run with one policy fills it in.
    return Allowances(
        unmeasured=plans or not (config.offline or config.policies),
        any_action=plans,
        references=references if config.task.track and is_run(path) else None,
        base_actions=base_actions_for(config, spec, path),
    )
