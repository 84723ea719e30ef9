"""A policy as LExCI 2's Simulink block and its Python minions run it."""

import json

import numpy as np

from lexci.config.legacy import Legacy
from lexci.core.distributions import Categorical
from lexci.core.errors import UsageError
from lexci.core.layers import Dense
from lexci.core.policy import LOG_SIGMA, LOG_SIGMA_RANGE, LOGITS, MEAN, VALUE, Policy
from lexci.core.spec import ACTION_MASK, Loop
from lexci.core.version import __version__
from lexci.export import graph
from lexci.export.formats import Exporter, find_format
from lexci.export.samples import Samples
from lexci.export.verification import Answers
from lexci.legacy.units import normalised_observations, observation_range, physical_actions

NN_SIZE: int = Legacy.model_fields["nn_size"].default  # that of the block as it is shipped
_BLOCK = "LExCI 2's block"


def block_bytes(policy: Policy, nn_size: int = NN_SIZE) -> bytes:
    """Its model, padded with zeros. Raises UsageError where the block cannot hold or run it."""
    model = block_model(policy)
    if len(model) > nn_size:
        raise UsageError(f"the policy takes {len(model):,} bytes, and nn_size is {nn_size:,}")
    return model.ljust(nn_size, b"\0")


def block_model(policy: Policy) -> bytes:
    """TFLite in float32, whose input is the observation, normalised by the spec's bounds.

    A deterministic policy has one output: the action before its tanh. A stochastic one has the
    means and then the log sigmas, or else the logits, and as a second output its value, or 0.
    """
    _require_runnable(policy)
    find_format("tflite")  # says what to install
    from lexci.export.tflite import ModelBuilder

    spec, heads, model = policy.spec, policy.heads, ModelBuilder()
    centre, half_range = observation_range(spec)
    inputs = graph.apply_constants(
        model,
        model.input("observation", spec.observation_size),
        ("mul", half_range / policy.input_scale),
        ("add", (centre - policy.input_mean) / policy.input_scale),
    )
    if np.isfinite(clip := policy.input_clip):
        inputs = graph.apply_constants(model, inputs, ("max", -clip), ("min", clip))
    features = model.network(inputs, [layer for layer in policy.trunk if isinstance(layer, Dense)])

    head = heads[LOGITS if spec.choices else MEAN]
    first = model.network(features, [Dense(head.weight, head.bias, "linear")])
    if LOG_SIGMA in heads:
        low, high = LOG_SIGMA_RANGE
        spread = model.network(features, [heads[LOG_SIGMA]])
        spread = graph.apply_constants(model, spread, ("max", low), ("min", high))
        first = model.join([first, spread])
    model.output("action", head.bias.size * (1 + (LOG_SIGMA in heads)), first)

    if policy.value_network is not None:
        model.output("value", 1, model.network(inputs, policy.value_network.layers))
    elif policy.distribution_name is not None:
        nothing = Dense(np.zeros_like(head.weight[:1]), np.zeros_like(head.bias[:1]), "linear")
        model.output("value", 1, model.network(features, [heads.get(VALUE, nothing)]))
    content = model.finish(f"lexci {__version__}")
    assert content[0], "the block takes a first byte of 0 for no policy"
    return content


def _require_runnable(policy: Policy) -> None:
    spec = policy.spec
    policy.require_only(["discrete"], _BLOCK)
    if spec.loop != Loop(rest_action=spec.loop.rest_action):
        raise UsageError(f"{_BLOCK} has no history, delay, rate limit or residual control")
    if spec.choices and ACTION_MASK in spec.places:
        raise UsageError(f"{_BLOCK} cannot keep to an {ACTION_MASK}")
    if not spec.choices and policy.heads[MEAN].activation != "tanh":
        raise UsageError(
            f"{_BLOCK} ends in a tanh, and this policy clips; train with algorithm.gaussian: tanh"
        )


def _byte_list(policy: Policy, samples: Samples, nn_size: int = NN_SIZE) -> bytes:
    """The export format `lexci2`: the block's bytes as a decimal list, in square brackets."""
    return json.dumps(list(block_bytes(policy, nn_size))).encode()


def _run(content: bytes, policy: Policy, samples: Samples) -> dict[str, Answers]:
    """With the scaling that a minion has around the block."""
    from lexci.export.tflite import runtimes

    spec, found = policy.spec, {}
    inputs = normalised_observations(spec, samples.inputs).astype(np.float32)
    for name, call in runtimes(bytes(json.loads(content))).items():
        outputs = np.concatenate([call([row[None]])[0] for row in inputs])
        if spec.choices:
            among = Categorical.of(outputs, None, spec.first_choice)
            found[name] = Answers(np.zeros_like(samples.actions), among.mode(), among.probabilities)
        else:
            actions = physical_actions(spec, outputs[:, : spec.action.size].astype(np.float64))
            found[name] = Answers(actions - samples.actions)
    return found


BYTE_LIST = Exporter("lexci2", _byte_list, _run, traits=None)
