"""One update, with its gradients by hand. lexci.learn.off_policy.torch_update says the same more
plainly."""

import math
from typing import NamedTuple

from lexci.core.arrays import Array
from lexci.core.policy import LOG_SIGMA_RANGE
from lexci.learn.networks.terms import CLONING_MARGIN
from lexci.learn.off_policy.fused.choices import (
    Choices,
    add_terms,
    add_worths,
    choose,
    follow_worths,
    share_out,
    spread_slope,
)
from lexci.learn.off_policy.fused.matrices import copy
from lexci.learn.off_policy.fused.network import (
    GRADIENT,
    TARGET,
    TRAINED,
    Network,
    backward,
    descend,
    forward,
)
from lexci.learn.off_policy.fused.sampling import (
    DISCOUNT,
    LOG_DENSITY,
    REWARD,
    TARGET_VALUE,
    TD_ERROR,
    WEIGHT,
    Minibatch,
)
from lexci.learn.off_policy.fused.simd import LANES, kernel

# The places in `Workspace.sums`, which are the fields of `Outcome`, and in `Workspace.steps`.
CRITIC_LOSS, Q_MEAN, TD_ERROR_MEAN, ACTOR_LOSS, ACTOR_STEPS = range(5)
ACTOR, CRITIC, ACTOR_WAITS = range(3)

_LOG_NORMAL = -0.5 * math.log(2 * math.pi)


class Settings(NamedTuple):
    """As in the config, with infinity or NaN for what is off."""

    stochastic: bool
    actor_delay: int
    actor_learning_rate: float
    critic_learning_rate: float
    tau: float
    huber_delta: float
    l2: float
    saturation_penalty: float
    behavior_cloning: float
    max_gradient_norm: float
    pessimism: float
    target_noise: float
    target_noise_clip: float
    target_entropy: float
    choice_temperature: float


class Workspace(NamedTuple):
    """All that an update reads and writes, so that it allocates nothing."""

    actor: Network
    critics: Network
    temperature: Network  # no layers; its first parameter is the logarithm
    steps: Array
    sums: Array
    batch: Minibatch
    actions: Array  # (2, continuous values, batch): the actor's, and the loss's gradient there
    choices: Choices
    scratch: Array  # (2, widest, batch)


@kernel
def _columns(rows: int) -> int:
    """Those past `rows` hold leftovers, and get a gradient of zero."""
    return -(-rows // LANES) * LANES


@kernel
def _temperature(work: Workspace, settings: Settings) -> float:
    return math.exp(work.temperature.parameters[0, TRAINED, 0]) if settings.stochastic else 0.0


@kernel
def _act(
    work: Workspace,
    stochastic: bool,
    which: int,
    inputs: Array,
    allowed: Array,
    noise: Array,
    rows: int,
) -> None:
    """Leaves the continuous values and their LOG_DENSITY, and the chances of the choices."""
    actor, actions, scalars = work.actor, work.actions[0], work.batch.scalars
    copy(actor.tape[0, 0], inputs)
    forward(actor, 0, which, _columns(rows), work.scratch)
    output, (low, high) = actor.tape[0, -1], LOG_SIGMA_RANGE
    for at in range(rows):
        log_density = 0.0
        for row in range(len(actions)):
            drawn = output[row, at]
            if stochastic:
                log_sigma = min(max(output[len(actions) + row, at], low), high)
                drawn += math.exp(log_sigma) * noise[row, at]
                log_density += _LOG_NORMAL - 0.5 * noise[row, at] ** 2 - log_sigma
            decay = math.exp(-2.0 * abs(drawn))
            actions[row, at] = math.copysign((1 - decay) / (1 + decay), drawn)
            if stochastic:
                log_density += 2 * (abs(drawn) + math.log(0.5 + 0.5 * decay))
        scalars[LOG_DENSITY, at] = log_density
    choose(work.choices, output, len(actions) * (1 + stochastic), allowed, rows)


@kernel
def _judge(
    work: Workspace, member: int, which: int, inputs: Array, actions: Array, rows: int
) -> None:
    tape = work.critics.tape[member]
    copy(tape[0], inputs)
    copy(tape[0, len(inputs) :], actions)
    forward(work.critics, member, which, _columns(rows), work.scratch)
    add_terms(work.choices, tape[-1], _columns(rows))


@kernel
def find_targets(work: Workspace, settings: Settings, noise: Array, rows: int) -> None:
    batch, actions, scalars = work.batch, work.actions[0], work.batch.scalars
    which = TRAINED if settings.stochastic else TARGET
    _act(work, settings.stochastic, which, batch.next_inputs, batch.next_allowed, noise, rows)
    clip = settings.target_noise_clip
    for row in range(len(actions) if settings.target_noise else 0):
        for at in range(rows):
            jitter = min(max(settings.target_noise * noise[row, at], -clip), clip)
            actions[row, at] = min(max(actions[row, at] + jitter, -1.0), 1.0)
    for member in range(len(work.critics.tape)):
        _judge(work, member, TARGET, batch.next_inputs, actions, rows)
    first, second = work.critics.tape[0, -1, 0], work.critics.tape[-1, -1, 0]
    temperature = _temperature(work, settings)
    for at in range(rows):
        blend = (first[at] + second[at] - settings.pessimism * abs(first[at] - second[at])) / 2
        following = blend - temperature * scalars[LOG_DENSITY, at]
        following += settings.choice_temperature * work.choices.entropy[at]
        scalars[TARGET_VALUE, at] = scalars[REWARD, at] + scalars[DISCOUNT, at] * following
        scalars[TD_ERROR, at] = 0.0


@kernel
def train_critics(work: Workspace, settings: Settings, rows: int) -> None:
    critics, batch, scalars = work.critics, work.batch, work.batch.scalars
    members, slope, delta = len(critics.parameters), work.scratch[0, 0], settings.huber_delta
    work.steps[CRITIC] += 1
    share_out(work.choices, batch.chosen)
    for member in range(members):
        _judge(work, member, TRAINED, batch.inputs, batch.actions, rows)
        values = critics.tape[member, -1, 0]
        loss = value = absolute = 0.0
        for at in range(rows):
            error = values[at] - scalars[TARGET_VALUE, at]
            near = min(max(error, -delta), delta)
            slope[at] = scalars[WEIGHT, at] * near / rows
            scalars[TD_ERROR, at] += abs(error) / members
            loss += scalars[WEIGHT, at] * near * (error - near / 2)
            value += values[at]
            absolute += abs(error)
        for at in range(rows, _columns(rows)):
            slope[at] = 0.0
        work.sums[CRITIC_LOSS] += loss / (rows * members)
        work.sums[Q_MEAN] += value / (rows * members)
        work.sums[TD_ERROR_MEAN] += absolute / (rows * members)
        spread_slope(work.choices, work.scratch[0], _columns(rows))
        backward(critics, member, _columns(rows), work.scratch, True)
        descend(critics, member, work.steps[CRITIC], settings.critic_learning_rate, settings)


@kernel
def _follow_critics(work: Workspace, settings: Settings, rows: int) -> float:
    """Returns the mean worth of the actor's actions, and leaves the gradient of its negative."""
    critics, inputs = work.critics, work.batch.inputs
    actions, slopes = work.actions[0], work.actions[1]
    members = len(critics.parameters) if settings.stochastic else 1
    for member in range(members):
        _judge(work, member, TRAINED, inputs, actions, rows)
    values, worth = critics.tape[:, -1, 0], 0.0
    for member in range(members):
        for at in range(rows):
            lowest = members - 1 if values[members - 1, at] < values[0, at] else 0
            share = (1 - settings.pessimism) / members + settings.pessimism * (member == lowest)
            work.scratch[0, 0, at] = -share / rows
            worth += share * values[member, at]
        add_worths(work.choices, critics.tape[member, -1], work.scratch[0], rows)
        if not len(actions):
            continue
        spread_slope(work.choices, work.scratch[0], _columns(rows))
        below = work.scratch[backward(critics, member, _columns(rows), work.scratch, False)]
        for row in range(len(actions)):
            for at in range(rows):
                slopes[row, at] = below[len(inputs) + row, at] + (slopes[row, at] if member else 0)
    return worth / rows


@kernel
def _clone(work: Workspace, settings: Settings, rows: int) -> float:
    """After `_follow_critics`: returns the cloning loss, and adds its gradient."""
    actions, slopes = work.actions[0], work.actions[1]
    magnitude = loss = 0.0
    for at in range(rows):
        magnitude += abs(work.critics.tape[0, -1, 0, at]) / rows
    margin = CLONING_MARGIN * settings.behavior_cloning * magnitude
    for entry in range(len(work.batch.chosen)):
        for at in range(rows):
            work.choices.worths[entry, at] += margin * work.batch.chosen[entry, at]
    weight = settings.behavior_cloning * magnitude / (rows * max(len(actions), 1))
    for row in range(len(actions)):
        for at in range(rows):
            distance = actions[row, at] - work.batch.actions[row, at]
            slopes[row, at] += 2 * weight * distance
            loss += weight * distance * distance
    return loss


@kernel
def train_actor(work: Workspace, settings: Settings, noise: Array, rows: int) -> None:
    actor, batch, slope = work.actor, work.batch, work.scratch[0]
    actions, slopes = work.actions[0], work.actions[1]
    _act(work, settings.stochastic, TRAINED, batch.inputs, batch.allowed, noise, rows)
    loss = -_follow_critics(work, settings, rows)
    if settings.behavior_cloning:
        loss += _clone(work, settings, rows)
    output, size, (low, high) = actor.tape[0, -1], len(actions), LOG_SIGMA_RANGE
    temperature = _temperature(work, settings) / rows
    penalty = settings.saturation_penalty / (rows * max(size, 1))
    for row in range(size):
        for at in range(rows):
            mean, action = output[row, at], actions[row, at]
            of_drawn = slopes[row, at] * (1 - action * action) + temperature * 2 * action
            slope[row, at] = of_drawn + penalty * 2 * mean
            loss += penalty * mean * mean
            if settings.stochastic:
                log_sigma = output[size + row, at]
                of_sigma = of_drawn * math.exp(log_sigma) * noise[row, at] - temperature
                slope[size + row, at] = of_sigma if low <= log_sigma <= high else 0.0
    first, softness = size * (1 + settings.stochastic), settings.choice_temperature
    loss += follow_worths(work.choices, batch.allowed, softness, slope, first, rows)
    for row in range(first + len(batch.chosen)):
        for at in range(rows, _columns(rows)):
            slope[row, at] = 0.0
    work.steps[ACTOR] += 1
    steps, rate = work.steps[ACTOR], settings.actor_learning_rate
    backward(actor, 0, _columns(rows), work.scratch, True)
    descend(actor, 0, steps, rate, settings)

    log_density = 0.0
    for at in range(rows):
        log_density += work.batch.scalars[LOG_DENSITY, at]
    if settings.stochastic and not math.isnan(settings.target_entropy):
        excess = -log_density / rows - settings.target_entropy * size
        work.temperature.parameters[0, GRADIENT, 0] = excess
        descend(work.temperature, 0, steps, rate, settings)
    work.sums[ACTOR_LOSS] += loss + temperature * log_density
    work.sums[ACTOR_STEPS] += 1
