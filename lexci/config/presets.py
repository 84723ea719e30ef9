"""Which defaults follow from the keys that a config states. What it states always wins."""

from typing import Any

from lexci.config.bench import Target
from lexci.config.defaults import Defaults, Values
from lexci.config.learners import kind_of
from lexci.config.section import is_number


def implied_by(stated: dict[str, Any], defaults: Defaults) -> Values:
    """`stated` is a config, or some of its sections, and is not checked yet."""
    given = {
        f"{name}.{key}": value
        for name, section in stated.items()
        if isinstance(section, dict)
        for key, value in section.items()
    }
    cases, is_offline = defaults.implied, given.get("training.schedule") == "offline"
    target = stated.get("target")
    has_target = isinstance(target, dict) and any(map(target.get, filter(Target.is_kind, target)))
    named = {"algorithm.name": "model_based"} if _is_left_to_a_model(given) else {}
    given |= named
    if (kind := kind_of(given.get("algorithm.name"))).on_policy:
        implied = _algorithm_part(cases["ppo"]) if is_offline else {**cases["ppo"]}
        if given.get("legacy.listen") is not None and not given.get("legacy.discrete"):
            implied["algorithm.gaussian"] = "tanh"
    else:
        implied = _off_policy(given, cases, is_offline)
        if stated.get("init_from") is not None and not is_offline:
            implied["exploration.warmup_steps"] = 0
        if not is_offline:
            implied |= _gentle(implied | given)
    if kind.keys is not None:  # what the learner does not take must not be refused as if stated
        unused = _algorithm_part(implied).keys() - {f"algorithm.{key}" for key in kind.keys}
        implied = {key: value for key, value in implied.items() if key not in unused}
    if kind.plans:
        own = cases["model_based"]
        implied |= _algorithm_part(own) | cases["model_based offline"] if is_offline else own
    if given.get("task.track") and (has_target or is_offline):
        implied |= cases["tracking"]
    if is_offline and not has_target:
        implied["validation"] = None
    validates = stated.get("validation", implied.get("validation", {})) is not None
    if (is_offline and not validates) or (given.get("legacy.listen") and not has_target):
        implied["fleet.minions"] = 0
    return defaults.keys | implied | named


def _is_left_to_a_model(given: Values) -> bool:
    is_chosen = "algorithm.name" in given or given.get("algorithm.preset")
    return bool(given.get("task.track")) and not is_chosen


def _off_policy(given: Values, cases: dict[str, Values], is_offline: bool) -> Values:
    preset = cases.get(str(given.get("algorithm.preset")), {})
    implied = cases["offline"] | _algorithm_part(preset) if is_offline else {**preset}
    name = (implied | given).get("algorithm.name")
    implied = _algorithm_part(cases.get(str(name), {})) | implied
    has_sigma = given.keys() & {"exploration.sigma", "exploration.final_sigma"}
    if kind_of(name).stochastic and not (has_sigma or is_offline):
        implied["exploration.kind"] = "policy"
    if given.get("recordings.demonstrations"):
        implied |= cases["demonstrations"]
    if given.get("algorithm.gru_size") is not None:
        implied["replay.unit"] = "sequences"
    unfit = _unfit(implied, given)
    return {key: value for key, value in implied.items() if not unfit.get(key)}


def _unfit(implied: Values, given: Values) -> dict[str, object]:
    """What the user has left no use for must not be refused as if they had written it."""
    values, own_critic = implied | given, given.get("algorithm.critic")
    is_stochastic = kind_of(values.get("algorithm.name")).stochastic
    widest = max(implied.get("algorithm.critic_hidden", [0]))
    hidden, capacity = given.get("algorithm.hidden"), given.get("replay.capacity")
    is_wider = isinstance(hidden, list) and any(is_number(n) and n > widest for n in hidden)
    is_small = is_number(capacity) and capacity < implied.get("algorithm.batch_size", 0)
    has_own_noise = "exploration.kind" in given or "exploration.kind" not in implied
    return {
        "algorithm.pessimism": values.get("algorithm.critics", 1) == 1,
        "algorithm.target_entropy": not is_stochastic,
        # The entropy keeps a stochastic actor from sticking at a bound.
        "algorithm.saturation_penalty": not is_stochastic,
        "algorithm.critic_hidden": own_critic or is_wider,
        "algorithm.batch_size": is_small or given.get("algorithm.gru_size"),
        # Hardware must state its noise, and so it never gets these two unasked. LExCI 2's minions
        # state none, and choose their own.
        "algorithm.novelty_bonus": has_own_noise or given.get("legacy.listen"),
        "exploration.min_sigma": has_own_noise,
        "exploration.correlation": values.get("exploration.kind") != "policy",
        "replay.imagined_share": not _can_imagine(given),
    }


def _gentle(values: Values) -> Values:
    implied: Values = {}
    if plans := kind_of(values.get("algorithm.name")).plans:
        # It needs no warm-up: it objects to its own policy for as long as it knows too little.
        implied = {"exploration.kind": "held", "exploration.warmup_steps": 0}
    has_baseline = any(value for key, value in values.items() if key.startswith("baseline."))
    if plans or has_baseline or values.get("task.track"):
        implied["exploration.warmup"] = "held"
    if (implied | values).get("exploration.kind") == "held":
        implied["exploration.sigma"] = None
    return implied


def _algorithm_part(values: Values) -> Values:
    return {key: value for key, value in values.items() if key.startswith("algorithm.")}


def _can_imagine(given: Values) -> bool:
    return (
        given.get("postprocess.n_step", 1) == 1
        and given.get("replay.unit", "timesteps") == "timesteps"
        and given.get("training.updates_per_step") != 0
        and not (given.get("algorithm.gru_size") or given.get("algorithm.behavior_cloning"))
    )
