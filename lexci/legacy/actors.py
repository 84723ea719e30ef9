"""A LExCI 2 actor as a policy, which does the scaling that its minions did."""

import re
from dataclasses import replace
from pathlib import Path

from lexci.core.errors import DataError, UsageError
from lexci.core.layers import Dense
from lexci.core.network import ValueNetwork
from lexci.core.policy import LOG_SIGMA, LOGITS, MEAN, VALUE, Policy
from lexci.core.spec import Spec
from lexci.legacy.keras_files import Output, read_outputs
from lexci.legacy.units import observation_range

_NAMES = ("policy_model.h5", "policy_vf_model.h5")


def actor_file(path: Path) -> Path | None:
    """That .h5 file, the actor in a cycle's folder, or that of a run's last cycle."""
    if path.suffix.lower() in (".h5", ".hdf5"):
        return path
    cycles = [*path.glob("NN_h5/Cycle_*"), *path.glob("Cycle_*")]
    numbered = [folder for folder in cycles if re.fullmatch(r"Cycle_[0-9]+", folder.name)]
    numbered.sort(key=lambda folder: -int(folder.name.removeprefix("Cycle_")))
    files = (folder / name for folder in (path, *numbered) for name in _NAMES)
    return next((file for file in files if file.is_file()), None)


def read_actor(file: Path) -> list[Output]:
    """The way to the action and, for PPO, to the value."""
    if not file.is_file():
        raise UsageError(f"{file} does not exist")
    if "q_model" in file.name:
        raise UsageError(f"{file} is a critic; give {_NAMES[0]}")
    outputs = read_outputs(file)
    if len(outputs) not in (1, 2) or not all(output.layers for output in outputs):
        raise DataError(f"{file} needs dense layers, and one output or PPO's two")
    if (last := outputs[0].layers[-1].activation) != "linear":
        raise DataError(f"{file} ends in {last}, and LExCI 2's actors end before their tanh")
    return outputs


def load_actor(file: Path, spec: Spec) -> Policy:
    """The bounds in `spec` must be those by which its minions normalised."""
    actor, *value = read_actor(file)
    centre, half_range = observation_range(spec)
    if (inputs := actor.layers[0].weight.shape[1]) != spec.input_size or spec.context_size:
        raise UsageError(
            f"{file} takes {inputs} observations, and this run's policy {spec.observation_size}"
            + " with the state of its history, delay or rate limit" * bool(spec.context_size)
        )
    if spec.loop.max_correction:
        raise UsageError(f"{file} gives whole actions, and this run's policy corrections")
    heads, network = _heads(file, actor.layers[-1], spec, bool(value)), None
    if value and value[0].names[:-1] == actor.names[:-1]:
        heads[VALUE] = value[0].layers[-1]
    elif value:
        network = ValueNetwork(tuple(value[0].layers), ())
    try:
        return Policy(
            spec=spec,
            version=0,
            input_mean=centre,
            input_scale=half_range,
            input_clip=1.0,
            trunk=tuple(actor.layers[:-1]),
            heads=heads,
            value_network=network,
        )
    except DataError as error:
        raise DataError(f"{file}: {error}") from None


def _heads(file: Path, last: Dense, spec: Spec, of_ppo: bool) -> dict[str, Dense]:
    size = spec.action.size
    if spec.choices and not of_ppo:
        raise UsageError(f"{file} gives continuous actions, and this run's are discrete")
    if last.bias.size != (wanted := spec.choices or size * (1 + of_ppo)):
        raise UsageError(f"{file} has {last.bias.size} outputs, and this action needs {wanted}")
    if spec.choices:
        return {LOGITS: last}
    heads = {MEAN: Dense(last.weight[:size], last.bias[:size], "tanh")}
    if of_ppo:
        heads[LOG_SIGMA] = replace(last, weight=last.weight[size:], bias=last.bias[size:])
    return heads
