"""The one table of what cannot go with what. docs/compatibility.md is generated from it."""

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

from lexci.config.bench import FOR_SIMULATORS, Target
from lexci.config.defaults import all_defaults
from lexci.config.learning import PPO_KEYS, SHARED_KEYS, Algorithm
from lexci.config.plants import PLANTS
from lexci.config.schema import Config
from lexci.config.signals import NamedSignals

Case = Callable[[Config], object]


class Rule(NamedTuple):
    keys: tuple[str, ...]  # dotted
    message: str  # follows the key that is at fault
    fault: Callable[[Config, str], str | None]  # that key, at or under the given one


class Rules(NamedTuple):
    title: str
    rules: list[Rule]

    def faults(self, config: Config) -> Iterator[tuple[str, str]]:
        """Each key at fault, with its message."""
        for keys, message, fault in self.rules:
            yield from ((found, message) for key in keys if (found := fault(config, key)))

    def check(self, config: Config) -> None:
        for key, message in self.faults(config):
            raise config.error(key, message)


def _always(_: Config) -> bool:
    return True


def _refused(key: str, message: str, when: Case) -> Rule:
    return Rule((key,), message, lambda config, _: key if when(config) else None)


def _fixed(keys: str, message: str, when: Case = _always) -> Rule:
    """These keys, or whole sections, must be at their defaults. `a.b c` is a.b and a.c."""
    first, *others = keys.split()
    section = first[: first.rfind(".") + 1]
    dotted = (first, *(key if "." in key else section + key for key in others))
    return Rule(dotted, message, lambda c, key: c.changed_under(key) if when(c) else None)


def _unused(keys: str, because: str, when: Case = _always) -> Rule:
    return _fixed(keys, f"has no effect {because}; remove it", when)


def _unless(key: str, value: object, keys: str) -> Rule:
    """`keys` have an effect only with that value."""
    because = f"unless {key} is {str(value).lower()}"
    return _unused(keys, because, lambda c: attrgetter(key)(c) != value)


def _needs(key: str, needed: str, message: str) -> Rule:
    return _fixed(key, message, lambda c: attrgetter(needed)(c) is None)


def _for_ppo(key: str, value: object) -> Rule:
    must = f"must be {'null' if value is None else value}"
    message = f"{must} for PPO, which learns from its own fresh steps"
    return _refused(key, message, lambda c: _ppo(c) and attrgetter(key)(c) != value)


def _ppo(config: Config) -> bool:
    return config.algorithm.on_policy


def _gru(config: Config) -> bool:
    return config.algorithm.gru_size is not None


def _whole_episodes(config: Config) -> bool:
    return config.algorithm.kind.whole_episodes


def _not_taken(config: Config, _: str) -> str | None:
    """The first key that is set in vain. The run itself reads gamma."""
    if (taken := config.algorithm.kind.keys) is None:
        return None
    others = (k for k in Algorithm.model_fields if k not in (*taken, "name", "options", "gamma"))
    return next(filter(None, (config.changed_under(f"algorithm.{key}") for key in others)), None)


def _no_reward(config: Config, _: str) -> str | None:
    plant = config.target.plant
    lacks = isinstance(plant, NamedSignals) and plant.reward is None and not config.task.given
    return f"target.{config.target.kind}.reward" if lacks else None


def _no_updates(config: Config) -> bool:
    return not config.training.updates_per_step


def _offline(config: Config) -> bool:
    return config.offline


def _offline_alone(config: Config) -> bool:
    return config.offline and config.validation is None


def _outside_minions_only(config: Config) -> bool:
    return not (config.target.given or config.offline or config.legacy.listen)


def _trunk_and_own_critic(config: Config) -> bool:
    algorithm = config.algorithm
    return algorithm.trunk is not None and (algorithm.shared_trunk or algorithm.critic is not None)


def _is_ddpg_in_all_but_name(config: Config) -> bool:
    a = config.algorithm
    return (a.name, a.critics, a.actor_delay, a.target_noise) == ("td3", 1, 1, 0)


def _overrides_all_of_preset(config: Config) -> bool:
    return (preset := config.algorithm.preset) is not None and not any(
        attrgetter(key)(config) == value
        for defaults in all_defaults()
        for key, value in defaults.implied.get(preset, {}).items()
    )


def _in_a_policy(key: str, message: str, when: Callable[[Config, Config], object]) -> Rule:
    """`when` gets the whole config and that of one policy, which may state the key itself."""
    section, name = key.split(".")

    def fault(config: Config, _: str) -> str | None:
        for policy, own in config.learning_policies.items():
            if when(config, own):
                is_own = name in getattr(config.policies[policy], section)
                return f"policies.{policy}.{key}" if is_own else key
        return None

    return Rule((key,), message, fault)


def _same_when_held(name: str) -> Rule:
    key = f"exploration.{name}"

    def differs(config: Config, own: Config) -> bool:
        return own.exploration.kind == "held" and attrgetter(key)(own) != attrgetter(key)(config)

    return _in_a_policy(key, "is the whole rig's in held noise; move it to the top level", differs)


def _in_lockstep(config: Config) -> list[Config]:
    is_on = config.replay.mode == "lockstep"
    return [own for own in config.learners if is_on and not _ppo(own)]


_OFF_POLICY_KEYS = [key for key in Algorithm.model_fields if key not in (*SHARED_KEYS, *PPO_KEYS)]
NO_PARAMETER_NOISE = "is parameter, which an on-device target cannot take; use another kind"
_NO_TARGET = "without a target: each minion has its own"
_IN_ORDER = "on a learner that reads whole episodes"
_WITH_NAMED_SIGNALS = [
    kind for kind in PLANTS.own if issubclass(Target.section_under(kind) or object, NamedSignals)
]
_OFFLINE = "under the offline schedule"

# fmt: off
_ALGORITHM = Rules("The algorithm", [
    Rule(("algorithm",), "is a key that this learner does not take; remove it", _not_taken),
    _unused("algorithm.critic_hidden critic_layer_norm",
            "beside algorithm.critic", lambda c: c.algorithm.critic),
    _unused("algorithm." + " ".join(_OFF_POLICY_KEYS), "on PPO", _ppo),
    _unless("algorithm.name", "ppo", "algorithm." + " ".join(PPO_KEYS)),
    _unless("algorithm.loss", "huber", "algorithm.huber_delta"),
    _unless("algorithm.name", "sac", "algorithm.temperature target_entropy"),
    _unused("algorithm.target_noise", "that SAC's own noise does not have",
            lambda c: c.algorithm.stochastic),
    _refused("algorithm.name", "is td3, but critics, actor_delay and target_noise make it DDPG",
             _is_ddpg_in_all_but_name),
    _unused("algorithm.pessimism", "with one critic", lambda c: c.algorithm.critics == 1),
    _unused("algorithm.target_noise_clip", "without algorithm.target_noise",
            lambda c: not c.algorithm.target_noise),
    _unused("algorithm.critic critic_hidden critic_learning_rate", "on a shared trunk",
            lambda c: c.algorithm.shared_trunk),
    _unless("algorithm.shared_trunk", True, "algorithm.value_weight"),
    _unused("algorithm.kl_target", "without algorithm.kl_penalty",
            lambda c: not c.algorithm.kl_penalty),
    _unused("algorithm.convolutions", "beside algorithm.encoder", lambda c: c.algorithm.encoder),
    _unused("algorithm.random_shift", "on pixels that are taken as plain numbers",
            lambda c: c.algorithm.convolutions == []),
    _unused("algorithm.hidden", "beside algorithm.trunk and a critic that does not take it",
            lambda c: _trunk_and_own_critic(c)
            or (c.algorithm.trunk and c.algorithm.critic_hidden is not None)),
    _refused("algorithm.activation",
             "has no effect beside algorithm.trunk and a critic that does not take it; remove it",
             lambda c: _trunk_and_own_critic(c) and c.algorithm.activation != "tanh"),
])
_REPLAY = Rules("Replay memory", [
    _unused("replay.mode", "without policies"),
    _unused("replay", "on PPO, which has no replay", _ppo),
    _unless("replay.unit", "sequences", "replay.sequence"),
    _unless("replay.prioritized", True, "replay.alpha beta beta_updates"),
    _fixed("replay.neighbors", "must be null with a GRU: a neighbour has another history", _gru),
    _unused("recordings.demonstrations", f"{_IN_ORDER}, unlike recordings.prefill",
            _whole_episodes),
    _unused("replay.unit prioritized demonstration_share imagined_share mixup neighbors",
            _IN_ORDER, _whole_episodes),
    _fixed("replay.imagined_share", "works on single steps, so replay.unit must be timesteps",
           lambda c: c.replay.unit != "timesteps"),
    _unused("replay.sequence.burn_in", "without algorithm.gru_size",
            lambda c: c.replay.sequence.burn_in and not _gru(c)),
    _refused("replay.unit", "is timesteps, from which a GRU learns nothing; use sequences",
             lambda c: _gru(c) and not _ppo(c) and c.replay.unit == "timesteps"),
    _fixed("replay.imagined_share", "would have behavior_cloning copy imagined actions",
           lambda c: c.algorithm.behavior_cloning),
])
_PPO = Rules("PPO", [
    _for_ppo("training.schedule", "cycles"),
    _for_ppo("training.updates_per_step", 0),
    _for_ppo("exploration.kind", "policy"),
    _for_ppo("exploration.warmup_steps", 0),
    *(_for_ppo(f"exploration.{key}", 0) for key in ("correlation", "min_sigma")),
    _unused("exploration.warmup", "on PPO, which has no warm-up", _ppo),
    _for_ppo("postprocess.n_step", 1),
    _for_ppo("postprocess.her", None),
    _for_ppo("gate", None),
    _for_ppo("ensemble", None),
    _refused("training.given_batch_epochs", "must be at least 1 for PPO",
             lambda c: _ppo(c) and not c.training.epochs),
    _unused("recordings", "on PPO, which has no replay", _ppo),
])
_EXPLORATION = Rules("Exploration", [
    _unused("exploration.sigma final_sigma decay_steps", "while exploration.kind is none or policy",
            lambda c: c.exploration.kind in ("none", "policy")),
    _unless("exploration.kind", "parameter", "exploration.weight_sigma"),
    _refused("exploration.sigma", "is 0, which leaves parameter noise nothing to aim for",
             lambda c: c.exploration.kind == "parameter" and not c.exploration.sigma),
    _refused("exploration.sigma", "can be null only for held noise without final_sigma; state it",
             lambda c: c.exploration.sigma is None
             and (c.exploration.kind != "held" or c.exploration.final_sigma is not None)),
    _refused("exploration.kind", "cannot be held with a GRU, which learns with the noise in mind",
             lambda c: c.exploration.kind == "held" and _gru(c)),
    _unless("exploration.kind", "ornstein_uhlenbeck", "exploration.theta"),
    _unless("exploration.kind", "policy", "exploration.correlation min_sigma"),
    _needs("exploration.final_sigma", "exploration.decay_steps",
           "needs exploration.decay_steps as well"),
    _needs("exploration.decay_steps", "exploration.final_sigma",
           "needs exploration.final_sigma as well"),
    _refused("exploration.kind", "can be policy only with SAC or PPO",
             lambda c: c.exploration.kind == "policy" and not (c.algorithm.stochastic or _ppo(c))),
])
_BASELINE = Rules("The baseline", [
    _fixed("baseline.pid", "needs task.track, which says what to follow",
           lambda c: not c.task.track),
    _refused("baseline.pid", "is auto, which needs validation to score it",
             lambda c: c.baseline.pid == "auto" and c.validation is None),
    _fixed("baseline.controller pid", "must be null: target.residual.controller is the baseline",
           lambda c: c.target.residual),
    _unused("baseline", "without validation, unless the warm-up is held",
            lambda c: c.validation is None and c.exploration.warmup == "uniform"),
])
_SCHEDULES = Rules("Schedules", [
    _unless("training.schedule", "stream", "training.max_debt_steps"),
    _unless("training.schedule", "offline", "training.updates_per_cycle"),
    _unused("training.steps_per_cycle given_batch_epochs updates_per_step fragment_steps",
            _OFFLINE, _offline),
    _refused("recordings.prefill", "is missing, and offline there is no other data",
             lambda c: c.offline and not c.recordings.given),
    _fixed("gate", f"has no bench to guard {_OFFLINE}; use lexci ope afterwards", _offline),
    _refused("stop.steps", f"has no effect {_OFFLINE}; use stop.updates",
             lambda c: c.offline and c.stop.steps),
    _fixed("stop.updates", "is for the offline schedule; use stop.steps", lambda c: not c.offline),
    _unused("exploration algorithm.novelty_bonus", _OFFLINE, _offline),
    _refused("fleet.minions", f"must be 0 {_OFFLINE}, unless they validate",
             lambda c: _offline_alone(c) and c.fleet.minions),
    _unused("stop.bench_hours", f"{_OFFLINE} without validation", _offline_alone),
    _refused("validation", f"needs a simulator as the target {_OFFLINE}; set it to null",
             lambda c: c.offline and c.validation and not c.target.given),
    _unused("validation.every_steps", f"{_OFFLINE}, where training.updates_per_cycle says when",
            lambda c: c.offline and c.validation),
    _unused("replay.prioritized demonstration_share imagined_share mixup neighbors",
            "with training.updates_per_step 0", _no_updates),
    _unused("replay.unit", "with training.updates_per_step 0 and no GRU",
            lambda c: _no_updates(c) and not _gru(c)),
    _refused("recordings", "have no effect with training.updates_per_step 0",
             lambda c: c.recordings.given and _no_updates(c)),
    _refused("training.updates_per_step",
             "and training.given_batch_epochs are both 0, so nothing is learned; raise one",
             lambda c: _no_updates(c) and not c.training.epochs),
])
_DATA = Rules("Episodes and recordings", [
    _refused("replay.demonstration_share", "is 0, so no demonstration would be drawn",
             lambda c: c.recordings.demonstrations and not c.replay.demonstration_share),
    _fixed("replay.demonstration_share",
           "has no effect: under realtime.action_delay a takeover is no demonstration",
           lambda c: c.realtime.action_delay and not c.recordings.demonstrations),
    _fixed("postprocess.her", "needs target.compute_reward to relabel the recordings",
           lambda c: c.recordings.given and not c.target.compute_reward),
    _needs("target.compute_reward", "postprocess.her",
           "has no effect without postprocess.her; remove it"),
    _refused("replay.unit", "is episodes, which refuses training.fragment_steps",
             lambda c: c.replay.unit == "episodes" and c.training.fragment_steps),
    _unused("postprocess.n_step her", _IN_ORDER, _whole_episodes),
    _fixed("replay.imagined_share", "needs single steps; remove postprocess.n_step",
           lambda c: c.postprocess.n_step > 1),
    _refused("replay.capacity", "must be at least algorithm.batch_size",
             lambda c: c.replay.capacity < c.algorithm.batch_size),
    _refused("algorithm.preset", "has no effect, since all its keys are stated; remove those",
             _overrides_all_of_preset),
])
_JUDGING = Rules("Validation, the gate and ensembles", [
    _needs("stop.validation_return validation_success_rate", "validation",
           "needs validation, which is null; set this to null"),
    _fixed("gate", "must be null with a GRU, whose memory its estimates cannot follow", _gru),
    _needs("ensemble", "validation", "needs validation, which finds the best member"),
    _refused("ensemble.trial_episodes", "must be at most validation.episodes",
             lambda c: c.ensemble and c.validation
             and c.ensemble.trial_episodes > c.validation.episodes),
    _fixed("training.fragment_steps",
           "must be null for an ensemble with a GRU: no member can go on from another's state",
           lambda c: c.ensemble and _gru(c)),
])
_TASK = Rules("The task", [
    Rule(tuple(f"target.{kind}.reward" for kind in _WITH_NAMED_SIGNALS),
         "is missing; add it, or task.track or task.reward", _no_reward),
    _unused("task.keep", "without task.track or task.reward", lambda c: not c.task.given),
    _unused("task.smoothness", "without task.track", lambda c: not c.task.track),
    _fixed("postprocess.her", "relabels the target's reward, which the task replaces; remove it",
           lambda c: c.task.given),
    _refused("target.export.format", "cannot hold a policy with task.track; choose blob or onnx",
             lambda c: c.task.track and c.target.export
             and c.target.export.format not in ("blob", "onnx")),
])
_BENCH = Rules("The target and its minions", [
    _unused("target.kwargs simulator device residual export", _NO_TARGET, _outside_minions_only),
    _unused("safety realtime", _NO_TARGET, _outside_minions_only),
    _needs("realtime.action_delay", "safety.rest_action",
           "needs safety.rest_action for the first steps"),
    _needs("safety.action_rate", "safety.rest_action",
           "needs safety.rest_action, the action to start from"),
    _needs("realtime.max_overruns", "realtime.period",
           "has no effect without realtime.period; remove it"),
    _unused("target.kwargs vectorized", "with a target that is no gymnasium id or factory",
            lambda c: c.target.plant),
    _unused("target.copies vectorized perturb", "without a target to open",
            lambda c: not c.target.given),
    _fixed("target.copies", "must be 1 with a kind of target that is one device, such as can",
           lambda c: c.target.plant and not c.target.plant.is_simulator),
    _fixed("target.copies vectorized perturb", FOR_SIMULATORS,
           lambda c: c.target.simulator is False or (c.target.factory and not c.target.simulator)),
    _fixed("target.export", "is for an on-device target, which target.copies cannot step",
           lambda c: c.target.vector_key),
    _refused("target.kwargs.num_envs", "is set by target.copies; move it there",
             lambda c: c.target.vectorized and "num_envs" in c.target.kwargs),
    _fixed("realtime.period",
           "must be null with target.copies or target.vectorized, which run as fast as they can",
           lambda c: c.target.vector_key),
    _unless("fleet.backend", "ray", "fleet.address resources files"),
    _needs("fleet.resources", "fleet.address", "has no effect without fleet.address; remove it"),
    _needs("fleet.address", "link.listen",
           "needs link.listen, an address that the cluster reaches, such as 0.0.0.0:50515"),
    _needs("link.certificate", "link.key", "needs both link.certificate and link.key"),
    _needs("link.key", "link.certificate", "needs both link.certificate and link.key"),
])
WITH_LEXCI2 = Rules("With LExCI 2's minions", [
    _refused("legacy.listen", "lets in hardware, which an offline run never moves", _offline),
    _fixed("task.track reward",
           "needs lexci's own minion, since LExCI 2's minions compute the reward themselves and "
           "have no integrator; remove it, or legacy.listen"),
    _fixed("algorithm.gru_size realtime.action_delay realtime.observation_history "
           "realtime.action_history safety.action_rate",
           "needs a state, which LExCI 2's block does not keep; remove it, or legacy.listen"),
    _fixed("postprocess.her before after target.residual training.fragment_steps",
           "needs lexci's own minion; remove it, or legacy.listen"),
    _fixed("baseline exploration.warmup", "needs lexci's own minion; remove it, or legacy.listen"),
    _refused("exploration.kind", "is held, which LExCI 2's minions cannot make",
             lambda c: c.exploration.kind == "held"),
    _fixed("algorithm.trunk", "makes layers whose size cannot be held against legacy.nn_size; "
           "remove it, or legacy.listen"),
    _refused("algorithm.name", "must be ppo, by which LExCI 2's minions take discrete actions",
             lambda c: c.legacy.discrete and not _ppo(c)),
    _fixed("algorithm.critic", "must be null, since LExCI 2's minions get the value", _ppo),
    _refused("algorithm.gaussian", "must be tanh, which LExCI 2's minions apply",
             lambda c: _ppo(c) and not c.legacy.discrete and c.algorithm.gaussian != "tanh"),
    _fixed("safety", "does not guard LExCI 2's minions; remove it", lambda c: not c.target.given),
])
WITH_POLICIES = Rules("With several policies", [
    _refused("policies", "are all frozen, so nothing would learn; lexci eval scores a run",
             lambda c: not c.learning_policies),
    _fixed("task", "gives one reward, and each agent needs its own; have the target give them"),
    _fixed("gate ensemble", "judges one policy, and cannot judge several; remove it"),
    _fixed("legacy.listen csv_files", "is for LExCI 2, which knows only one policy; remove it"),
    _fixed("target.vectorized", "cannot step a ParallelEnv; remove it, and keep target.copies"),
    _in_a_policy("algorithm.name", "plans for a whole plant by a task, so it takes no agents",
                 lambda c, own: own.algorithm.kind.plans),
    _refused("training.updates_per_step", "is 0 for the run, so no policy can have more",
             lambda c: _no_updates(c) and not all(map(_no_updates, c.learners))),
    _in_a_policy("exploration.kind", "can be held only if it is so at the top level",
                 lambda c, own: own.exploration.kind == "held" != c.exploration.kind),
    *map(_same_when_held, ("sigma", "final_sigma", "decay_steps")),
    _in_a_policy("algorithm.name", "is PPO, which learns nothing in a held warm-up; set "
                 "exploration.warmup: uniform",
                 lambda c, own: _ppo(own) and c.exploration.warmup == "held"),
    _in_a_policy("exploration.warmup_steps", "is the same for all policies in a held warm-up",
                 lambda c, own: c.exploration.warmup == "held"
                 and own.exploration.warmup_steps != c.exploration.warmup_steps),
    _refused("replay.mode", "has no effect unless a policy has a replay memory; remove it",
             lambda c: c.replay.mode == "lockstep" and not _in_lockstep(c)),
    _in_a_policy("replay.prioritized",
                 "must be false in lockstep, where no policy can choose its own moments",
                 lambda c, own: _in_lockstep(c) and own.replay.prioritized),
    _in_a_policy("replay.unit", "must be timesteps in lockstep, which draws single moments",
                 lambda c, own: _in_lockstep(c) and not _ppo(own)
                 and (own.replay.unit != "timesteps" or _whole_episodes(own))),
    _refused("replay.mode", "is lockstep, so the policies need the same training.updates_per_step",
             lambda c: len({own.training.updates_per_step for own in _in_lockstep(c)}) > 1),
])
IN_A_SWEEP = Rules("In a sweep", [
    _refused("validation", "is null, and a sweep ranks by it", lambda c: c.validation is None),
    _fixed("fleet.backend", "must be local in a sweep; sweep.address has a cluster"),
    _fixed("legacy.listen", "must be null: each run of a sweep has its own minions"),
    _refused("fleet.minions", "is 0, and each run of a sweep needs its own",
             lambda c: not c.fleet.minions),
    _refused("validation.sources", "must be null: a sweep's own minions validate",
             lambda c: c.validation and "local" not in (c.validation.sources or ["local"])),
])
# Those who know the target check these.
ON_HARDWARE = Rules("On hardware", [
    _fixed("fleet.backend randomize target.perturb", FOR_SIMULATORS),
])
ON_DEVICE = Rules("On a target that runs its own loop", [
    _fixed("target.copies vectorized", "cannot step an on-device target"),
    *(_fixed(key, "cannot act in an on-device target's loop; remove it")
      for key in ("safety.hook", "target.residual", "target.perturb", "realtime.period")),
    _fixed("baseline.controller pid", "cannot act in an on-device target's loop; remove it"),
    _refused("exploration.kind", NO_PARAMETER_NOISE, lambda c: c.exploration.kind == "parameter"),
])
DISCRETE = Rules("With discrete actions", [
    _fixed("baseline.pid", "needs continuous actions"),
    _refused("exploration.kind", "is parameter, which needs continuous actions; use another kind",
             lambda c: c.exploration.kind == "parameter"),
])
ONLY_DISCRETE = Rules("With discrete actions alone", [
    _unused("algorithm.gaussian sigma initial_sigma temperature", "with discrete actions"),
])
ONLY_CONTINUOUS = Rules("With continuous actions alone", [
    _unused("algorithm.choice_temperature", "without discrete actions"),
])
# fmt: on

ANY_LEARNER = (_ALGORITHM, _REPLAY)  # these read no other section
ANY_RUN = (
    *(_ALGORITHM, _PPO, _REPLAY, _EXPLORATION, _SCHEDULES, _DATA, _JUDGING),
    *(_TASK, _BASELINE, _BENCH),
)
TABLE = (
    *(*ANY_RUN, ON_HARDWARE, ON_DEVICE, DISCRETE, ONLY_DISCRETE, ONLY_CONTINUOUS),
    *(WITH_POLICIES, WITH_LEXCI2, IN_A_SWEEP),
)
