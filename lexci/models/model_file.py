"""The file of a plant model: one checksummed record that holds named arrays, and no pickle."""

from pathlib import Path

import numpy as np

from lexci.models.dynamics import Dynamics
from lexci.models.identified import IdentifiedPlant, Roles
from lexci.models.plant_model import Scale
from lexci.models.regression import Regression
from lexci.models.structure import Series, Structure
from lexci.storage.files import reading
from lexci.storage.records import Format, read_record, read_records, write_record
from lexci.wire import codec
from lexci.wire.tensors import decode_tensors, encode_tensor
from lexci.wire.v1 import data_pb2, storage_pb2

MODEL = Format("plant model", b"MODL", newest=1)


def is_model(path: Path) -> bool:
    return path.is_file() and any(read_records(path, MODEL, quiet=True))


def save_model(plant: IdentifiedPlant, path: Path) -> None:
    dynamics, structure = plant.dynamics, plant.dynamics.structure
    spec = codec.encode_spec(plant.spec).SerializeToString(deterministic=True)
    arrays = {
        "spec": np.frombuffer(spec, np.uint8),
        "episode_steps": plant.episode_steps,
        "predicted": np.array(plant.roles.predicted, np.int64),
        "disturbances": np.array(plant.roles.disturbances, np.int64),
        "order": structure.order,
        "delays": structure.delays,
        "spans": structure.spans,
        "output_scale": dynamics.outputs,
        "input_scale": dynamics.inputs,
        "limits": dynamics.limits,
        "hidden": dynamics.regression.hidden,
        "output": dynamics.regression.output,
        "lengths": [len(record.inputs) for record in plant.records],
        "observations": np.vstack([record.outputs for record in plant.records]),
        "actions": np.vstack([record.inputs for record in plant.records]),
    }
    if plant.reward is not None:
        arrays |= {"reward_hidden": plant.reward.hidden, "reward_output": plant.reward.output}
    tensors = {name: encode_tensor(np.asarray(values)) for name, values in arrays.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    write_record(
        path, MODEL, storage_pb2.ModelRecord(arrays=tensors).SerializeToString(deterministic=True)
    )


def load_model(path: Path) -> IdentifiedPlant:
    with reading(path):
        record = storage_pb2.ModelRecord.FromString(read_record(path, MODEL))
    arrays = decode_tensors(record.arrays)

    def numbers(name: str) -> tuple[int, ...]:
        return tuple(arrays[name].tolist())

    roles, ends = Roles(numbers("predicted"), numbers("disturbances")), arrays["lengths"].cumsum()
    signals = tuple(range(len(roles.predicted)))
    dynamics = Dynamics(
        Scale(*arrays["output_scale"]),
        Scale(*arrays["input_scale"]),
        Structure(signals, int(arrays["order"]), numbers("delays"), numbers("spans")),
        Regression(arrays["hidden"], arrays["output"]),
        arrays["limits"],
    )
    observations = np.split(arrays["observations"], (ends + np.arange(len(ends)) + 1)[:-1])
    records = list(map(Series, observations, np.split(arrays["actions"], ends[:-1])))
    reward = None
    if "reward_hidden" in arrays:
        reward = Regression(arrays["reward_hidden"], arrays["reward_output"])
    spec = codec.decode_spec(data_pb2.Spec.FromString(arrays["spec"].tobytes()))
    return IdentifiedPlant(spec, int(arrays["episode_steps"]), roles, dynamics, records, reward)
