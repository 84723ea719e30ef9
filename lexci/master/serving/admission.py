"""Whether an experiment can run on a minion."""

from collections.abc import Iterator

from lexci.config.bench import Realtime, Safety
from lexci.config.compatibility import DISCRETE
from lexci.config.schema import Config
from lexci.config.section import Conflict
from lexci.core.errors import DataError
from lexci.core.job import Hello, forbidden_parameter
from lexci.core.spec import Spec
from lexci.export.requests import refusal
from lexci.learn.networks.architectures import check_settings, describe_actor
from lexci.master.scheduling.jobs import reads_in_order
from lexci.master.team.members import learners_with_specs
from lexci.targets.opening import is_hardware
from lexci.targets.stock import is_stock


def simulator_id(config: Config) -> str:
    """The id from which a minion without a config can run this experiment, if there is one."""
    target = config.target
    if target.gymnasium is None or not is_stock(target.gymnasium) or is_hardware(config):
        return ""
    plain = not (target.kwargs or target.perturb or target.residual or target.compute_reward)
    plain = plain and not (config.custom_steps or config.task.given or config.baseline.controller)
    unguarded = vars(config.safety) == vars(Safety()) and vars(config.realtime) == vars(Realtime())
    return target.gymnasium if plain and unguarded else ""


def objection(config: Config, hello: Hello) -> str | None:
    """Why this experiment cannot run on this minion, its spec aside."""
    if config.offline and hello.hardware:
        return "this is an offline run, which never moves hardware"
    if not hello.own_config and not simulator_id(config):
        return "this experiment needs more than a stock simulator; start the minion with its config"
    if config.task.given and not hello.has_task:
        key = "task.track" if config.task.track else "task.reward"
        return (
            f"the experiment has {key}, and this minion runs no task; "
            "add the task section to its config, and upgrade its lexci if that does not know it "
            "(the C++ minion cannot run one)"
        )
    if config.custom_steps and not hello.custom_steps:
        return "the experiment has postprocessing steps of its own; add them to the minion's config"
    try:
        learners = learners_with_specs(config, hello.spec)
    except DataError as error:
        return str(error)
    for own, spec in learners:
        if problem := _objection_of_learner(own, spec, hello):
            return f"{problem} (policy {own.policy_name})" if own.policy_name else problem
    if config.exploration.kind == "parameter" and hello.export:
        return "exploration.kind is parameter, which a device that runs an export cannot take"
    for kind in {"controller", "pid"}.intersection(config.baseline.given) - set(hello.baselines):
        return f"baseline.{kind} needs lexci's own minion, with that config and a stepped target"
    if hello.copies > 1 and (hello.hardware or hello.export):
        return "only a stepped simulator can have copies"
    validation = config.validation.parameters if config.validation else {}
    return (
        forbidden_parameter(config.parameters, hello.parameters)
        or forbidden_parameter(validation, hello.parameters)
        or (refusal(hello.export, hello.spec, config) if hello.export else None)
    )


def _objection_of_learner(config: Config, spec: Spec, hello: Hello) -> str | None:
    if config.postprocess.her is not None and not spec.has_goals:
        return "postprocess.her needs a dict observation with achieved_goal and desired_goal"
    try:
        check_settings(config.algorithm, spec)
    except Conflict as conflict:
        return f"algorithm.{conflict.key} {conflict}"
    if spec.choices and (fault := next(DISCRETE.faults(config), None)):
        return " ".join(fault)
    if not config.offline and (problem := _objection_to_length(config, hello)):
        return problem
    if hello.hardware and (missing := config.unstated_for_hardware(bool(spec.choices))):
        return f"the target is hardware, so the master's config must state {', '.join(missing)}"
    for feature, cause in _needed_features(config, spec, hello.copies):
        if feature not in hello.features:
            return f"{cause}, which this minion cannot do; upgrade its lexci (it lacks {feature})"
    return None


def _needed_features(config: Config, spec: Spec, copies: int) -> Iterator[tuple[str, str]]:
    """What the jobs ask that a minion of the first release fails at or ignores, and why."""
    if spec.loop.history and describe_actor(spec, config.learner_settings).images:
        cause = "realtime.observation_history stacks an image's frames"
        yield "frame_history", f"{cause} (unless algorithm.convolutions is [])"
    if config.offline:  # its jobs only validate
        return
    noise, algorithm = config.exploration, config.algorithm
    if noise.kind == "held":
        yield "held_noise", "exploration.kind is held"
    # A learner that plans keeps the warm-up going for as long as it objects to its policy.
    elif algorithm.kind.plans or (noise.warmup == "held" and noise.warmup_steps):
        yield "held_noise", "the run begins with held noise"
    is_added = noise.kind in ("gaussian", "ornstein_uhlenbeck")
    if spec.choices and is_added and (noise.sigma or noise.final_sigma):
        yield "random_choices", f"exploration.kind is {noise.kind} on a discrete action"
    if config.postprocess.her is not None and reads_in_order(config):
        yield "one_goal", "postprocess.her must keep one goal through a sequence"
    if copies > 1 and config.training.fragment_steps:
        yield "vector_fragments", "training.fragment_steps cuts the episodes of target.copies"


def _objection_to_length(config: Config, hello: Hello) -> str | None:
    replay, her = config.replay, config.postprocess.her
    lengths = hello.max_episode_steps, config.target.max_episode_steps
    if replay.unit == "episodes" and not any(lengths):
        return "replay.unit is episodes, and these may never end; set target.max_episode_steps"
    if config.ensemble and config.algorithm.gru_size and not any(lengths):
        return "an ensemble with a GRU needs whole episodes; set target.max_episode_steps"
    steps = min(filter(None, (*lengths, config.training.fragment_steps)), default=0)
    rows = steps * (1 + her.copies if her else 1)
    if replay.unit in ("episodes", "fragments") and rows > replay.capacity:
        return (
            f"replay.unit is {replay.unit}, and one may have {rows:,} transitions; "
            "raise replay.capacity to at least that"
        )
    return None


def idle_copies(config: Config, hello: Hello) -> str | None:
    """Says so, if a cycle has too few episodes for all of a minion's copies."""
    training = config.training
    longest = min(filter(None, (hello.max_episode_steps, training.fragment_steps)), default=0)
    if training.schedule != "cycles" or not longest:
        return None
    if (busy := -(-training.steps_per_cycle // longest)) >= hello.copies:
        return None
    parts = "episodes" if longest == hello.max_episode_steps else "fragments"
    return (
        f"with {parts} of {longest} steps, a cycle has work for {busy} of {hello.copies} copies; "
        f"training.steps_per_cycle: {longest * hello.copies} would use all"
    )
