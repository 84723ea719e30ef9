"""Carries a policy over to another spec: to train it further, or to run it as it is."""

import logging
from dataclasses import replace
from typing import TypeVar

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import DataError
from lexci.core.joint import JointSpec
from lexci.core.layers import Dense
from lexci.core.loop_state import input_places
from lexci.core.network import Layer, ValueNetwork, vector_places
from lexci.core.policy import LOG_SIGMA, MEAN, Policy
from lexci.core.spec import Spec
from lexci.core.spec_map import ABSENT, SpecMap
from lexci.core.team import Member, Team, policy_specs
from lexci.offline.choices import SLACK
from lexci.targets.mapping import check_same_plant, map_controller, names_at

log = logging.getLogger(__name__)

_Layer = TypeVar("_Layer", bound=Layer)

_NARROW = "set safety.action_low and safety.action_high to those"
_FITTED = np.linspace(-0.95, 0.95, 39)  # the part of two ranges' overlap in which a tanh is fitted


def carried_policy(policy: Policy, found: SpecMap) -> Policy:
    """With the layers that it has, so that a learner can go on from it.

    It acts as before, except that a tanh can follow another range of the actions only roughly.
    """
    if found.keeps_networks or found.new.choices:
        return _with_inputs(policy, found)
    heads, order = dict(policy.heads), list(found.acted)
    gain, shift = _rescaling(found)
    if heads[MEAN].activation == "tanh":
        gain, shift = _inside_tanh(gain, shift)
    heads[MEAN] = _affine(heads[MEAN], order, gain, shift)
    if LOG_SIGMA in heads:
        heads[LOG_SIGMA] = _affine(heads[LOG_SIGMA], order, np.ones(len(order)), np.log(gain))
    return _with_inputs(policy.replace(heads=heads), found)


def say_how_it_carries(policy: Policy, found: SpecMap) -> None:
    """What `carried_policy` makes of it."""
    inputs, doubts = found.inputs, []
    if found.renamed:
        doubts.append(f"going by their order, {', '.join(found.renamed)}")
    if missed := missed_signals(policy, found):
        doubts.append(f"it takes {names_at(found.old, missed)} to stay at its mean in training")
    elif np.any(policy.used_inputs & ~inputs.is_same):
        doubts.append("it has lost a part of its histories or errors")
    if np.any(inputs.factors != 1):
        doubts.append("its integrators count a large error as two of the new tolerances")
    if not np.array_equal(found.old_range, found.new.policy_range):
        is_exact = policy.heads[MEAN].activation != "tanh"
        doubts.append(f"it asks for {'' if is_exact else 'roughly '}the same within the new bounds")
    if doubts:
        log.warning("the policy carries over, but %s", "; ".join(doubts))
    else:
        log.info("the policy starts out acting as before")


def limited_policy(policy: Policy, spec: Spec) -> Policy:
    """One for just that spec, which asks for what this one would, and never beyond its bounds.

    Raises DataError if the target lacks what it needs for that.
    """
    if not policy.spec.difference(spec):
        return policy.replace(spec=spec)
    if isinstance(policy, Team) or isinstance(spec, JointSpec):
        return _limited_team(policy, spec)
    found = _checked_map(policy, spec)
    own, loop = policy.spec.loop, spec.loop
    if own.max_change and np.any(_in_order(found, own.max_change) * (1 + SLACK) < loop.max_change):
        raise DataError("its rate limit is tighter than the target's; lower safety.action_rate")
    if own.tracks and _is_wider(found):  # its integrators would not know where it saturates
        raise DataError(f"its bounds are tighter than the target's; {_NARROW}")
    return _with_same_actions(policy, found, spec)


def adapted_policy(policy: Policy, spec: Spec) -> Policy:
    """The policy as it would be deployed, on a target with that spec.

    Its inputs have the target's layout. Its own spec has the tighter of each two limits, and the
    tolerances that it was trained with. A minion in this process keeps the loop's state by that.
    """
    if not policy.spec.difference(spec):
        return policy.replace(spec=spec)
    if isinstance(policy, Team) or isinstance(spec, JointSpec):
        return _limited_team(policy, spec)
    found = _checked_map(policy, spec)
    if found.added:
        log.info("the policy was trained without %s, and ignores that", names_at(spec, found.added))
    if _is_wider(found):
        log.info("the policy keeps to the narrower bounds that it was trained with")
    return _with_same_actions(policy, replace(found, new=_as_trained(found)), spec)


def missed_signals(policy: Policy, found: SpecMap) -> list[int]:
    """The old places of those removed signals that the policy's action depends on."""
    used = np.append(policy.used_inputs & (found.inputs.places == ABSENT), False)
    places = input_places(found.old).observations
    return [place for place in found.removed if used[places[:, place]].any()]


def _limited_team(team: Policy, spec: Spec) -> Team:
    if not isinstance(spec, JointSpec):
        raise DataError("it is several policies, and the target has no agents")
    if not isinstance(team, Team):
        raise DataError(f"it is one policy, and the target has the agents {', '.join(spec.agents)}")
    specs = policy_specs(spec, {name: each.agents for name, each in team.members.items()})
    members = {n: Member(a, limited_policy(own, specs[n])) for n, (a, own) in team.members.items()}
    return Team(spec=spec, version=team.version, members=members)


def _checked_map(policy: Policy, spec: Spec) -> SpecMap:
    found = map_controller(policy.spec, spec)
    check_same_plant(found)
    own = policy.spec.loop
    if missed := missed_signals(policy, found):
        raise DataError(f"it needs {names_at(found.old, missed)}, which the target does not show")
    if own.max_change and not spec.loop.max_change:
        raise DataError("it has a rate limit, and the target has none; set safety.action_rate")
    if own.max_correction and _is_wider(found):  # only the guard bounds the sum of the two
        raise DataError(f"it corrects a controller within tighter bounds; {_NARROW}")
    if others := [t.signal for number, t in enumerate(own.tracks) if number not in found.tracks]:
        raise DataError(f"it tracks {names_at(found.old, others)}; add that to task.track")
    if np.any(policy.used_inputs & ~found.inputs.is_same):
        raise DataError(
            f"it needs realtime.observation_history {own.history} and realtime.action_history "
            f"{own.action_history}, of the signals that it was trained with"
        )
    if found.renamed:
        log.warning("going by their order, %s", ", ".join(found.renamed))
    return found


def _as_trained(found: SpecMap) -> Spec:
    old, new = found.old, found.new
    own, loop, action = old.loop, new.loop, new.action
    if not new.continuous.size:
        return new
    low, high = _tighter_bounds(found)
    tracks = list(loop.tracks)
    for before, now in found.tracks.items():
        tracks[now] = replace(tracks[now], tolerance=own.tracks[before].tolerance)
    keep = (replace(each, signal=int(found.new_places[each.signal])) for each in own.keep)
    rest = loop.rest_action
    if not (rest or loop.max_correction or new.choices):  # its history begins as it always did
        rest = tuple(_in_order(found, old.resting).clip(low.ravel(), high.ravel()).tolist())
    loop = replace(
        loop,
        max_change=_tighter(found, own.max_change, loop.max_change),
        max_correction=_tighter(found, own.max_correction, loop.max_correction),
        rest_action=rest,
        tracks=tuple(tracks),
        keep=tuple(each for each in keep if each.signal != ABSENT),
    )
    return replace(new, action=replace(action, low=low, high=high), loop=loop)


def _tighter_bounds(found: SpecMap) -> tuple[Array, Array]:
    old, new = found.old.action, found.new.action
    low, high = (_in_order(found, side).reshape(new.shape) for side in (old.low, old.high))
    slack = SLACK * (high - low)
    low = np.where(low > new.low + slack, low, new.low)
    return low, np.where(high < new.high - slack, high, new.high)


def _is_wider(found: SpecMap) -> bool:
    """Whether the new spec permits an action that the old one did not."""
    return not np.array_equal(_tighter_bounds(found), (found.new.action.low, found.new.action.high))


def _in_order(found: SpecMap, values: Array | tuple[float, ...]) -> Array:
    return np.ravel(values)[list(found.acted)]


def _tighter(found: SpecMap, old: tuple[float, ...], new: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(np.minimum(_in_order(found, old), new).tolist()) if old else new


def _with_same_actions(policy: Policy, found: SpecMap, target: Spec) -> Policy:
    """In another range, its head joins the trunk, and a new head rescales what that gives."""
    if target.choices or np.array_equal(found.old_range, target.policy_range):
        return carried_policy(policy, found)
    head, size = policy.heads[MEAN], target.action.size
    unit = Dense(np.eye(size, dtype=np.float32), np.zeros(size, np.float32), "linear")
    if head.activation != "tanh":  # clip(x, -1, 1) is relu(x + 1) - relu(x - 1) - 1
        biases = np.hstack([head.bias + 1, head.bias - 1])
        head = Dense(np.vstack([head.weight, head.weight]), biases, "relu")
        unit = Dense(np.hstack([unit.weight, -unit.weight]), unit.bias - 1, "linear")
    heads = {MEAN: _affine(unit, list(found.acted), *_rescaling(found))}
    return _with_inputs(policy.replace(trunk=(*policy.trunk, head), heads=heads), found)


def _rescaling(found: SpecMap) -> tuple[Array, Array]:
    """Gain and shift from a fraction of the old half range to one of the new."""
    (old_centre, old_half), (centre, half_range) = found.old_range, found.new.policy_range
    return old_half / half_range, (old_centre - centre) / half_range


def _inside_tanh(gain: Array, shift: Array) -> tuple[Array, Array]:
    """Those before a tanh that come nearest to these after it."""
    lines = []
    for factor, offset in zip(gain, shift, strict=True):
        low, high = max(offset - factor, -1.0), min(offset + factor, 1.0)
        new = (high + low) / 2 + (high - low) / 2 * _FITTED
        line = np.polyfit(np.arctanh((new - offset) / factor), np.arctanh(new), 1, w=1 - new**2)
        lines.append((1.0, 0.0) if (factor, offset) == (1, 0) else line)
    inner_gain, inner_shift = np.array(lines).T
    return inner_gain, inner_shift


def _affine(head: Dense, order: list[int], gain: Array, shift: Array) -> Dense:
    weight, bias = head.weight[order] * gain[:, None], head.bias[order] * gain + shift
    return Dense(weight.astype(np.float32), bias.astype(np.float32), head.activation)


def _with_inputs(policy: Policy, found: SpecMap) -> Policy:
    """The same outputs from the new spec's inputs."""
    if found.keeps_networks:
        return policy.replace(spec=found.new)
    images = [each.signal for each in policy.encoders]
    scaling = policy.input_mean, policy.input_scale
    for encoder in policy.encoders:
        if encoder.image_shape(found.old) != encoder.image_shape(found.new):
            raise DataError(f"its image {encoder.signal} has another size or history")
    inputs = found.inputs.among(*(vector_places(spec, images) for spec in (found.old, found.new)))

    def first(layer: _Layer, sees_action: bool) -> _Layer:
        weight, bias = inputs.layer(layer.weight, layer.bias, *scaling)
        if sees_action:
            weight, bias = found.action_layer(weight, bias, weight.shape[1] - len(found.acted))
        return replace(layer, weight=weight, bias=bias)

    trunk, heads, value = policy.trunk, policy.heads, policy.value_network
    if trunk:
        trunk = (first(trunk[0], policy.sees_action), *trunk[1:])
    else:
        heads = {name: first(head, policy.sees_action) for name, head in heads.items()}
    if value is not None:
        value = ValueNetwork((first(value.layers[0], False), *value.layers[1:]), value.encoders)
    mean, scale = inputs.scaling(*scaling)
    layers = {"trunk": trunk, "heads": heads, "value_network": value}
    return policy.replace(spec=found.new, input_mean=mean, input_scale=scale, **layers)
