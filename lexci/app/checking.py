"""Tries a config and its target before a run."""

from collections.abc import Iterator
from dataclasses import replace

from lexci.app.learners import check_learner, first_policy
from lexci.app.prefilling import ROLES, check_recordings, recorded_uploads, spec_without_target
from lexci.app.preflight import check_bench, check_fit, check_gateway, opens_target
from lexci.config.schema import Config
from lexci.core.job import Assignment, JobKey
from lexci.core.spec import Spec
from lexci.legacy.admission import check_same_units
from lexci.master.scheduling.gentle_start import GentleStart
from lexci.master.serving.admission import idle_copies
from lexci.master.team.jobs import job_maker
from lexci.master.team.members import specs_by_policy
from lexci.minion.arming import Arm, require_armed
from lexci.minion.diagnosis import describe_kind, describe_signals, try_episode
from lexci.minion.standalone import open_standalone
from lexci.targets.opening import is_hardware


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
        yield from _describe(config, spec)
        return
    check_bench(config)
    yield "config: valid"
    if is_hardware(config):
        require_armed(config, arm)
    with open_standalone(config) as minion:
        hello, spec = minion.hello, minion.hello.spec
        check_fit(config, hello)
        if stated:
            check_same_units(config, spec)
        yield describe_kind(minion)
        yield from _describe(config, spec)
        # The same actions as a run's first steps: the warm-up, or noise around its first policy.
        policy = first_policy(config, spec)
        first = job_maker(config, spec).training(JobKey("training", 0, 0), policy, 0, steps)
        start, noise = GentleStart(config, spec), config.exploration
        if start.warms_up(0) or (noise.kind == "held" and not config.is_warm_started):
            first = start.without_policy(first, needs_more=False)
        assignment = Assignment(replace(first.job, fragment_steps=None), first.policy)
        yield from try_episode(config, minion, assignment)
        if finding := idle_copies(config, hello):
            yield f"warning: {finding}"


def _describe(config: Config, spec: Spec) -> Iterator[str]:
    yield from describe_signals(spec)
    for name, own in specs_by_policy(config, spec).items():
        policy, learning = config.policies[name], config.learning_policies.get(name)
        how = learning.algorithm.name if learning else f"frozen at {policy.frozen}"
        sizes = f"{own.input_size} inputs, {own.action.size} action values"
        yield f"policy {name}: {how}, for {', '.join(policy.agent_names)}; {sizes}"
    for role in ROLES:
        if getattr(config.recordings, role):
            steps = sum(len(upload.episode) for upload in recorded_uploads(config, spec, role))
            yield f"recordings.{role}: {steps:,} steps fit"
