"""The dense layers in a Keras HDF5 file, read without Keras. Nothing in the file is run."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lexci.core import limits
from lexci.core.errors import DataError
from lexci.core.layers import Dense
from lexci.offline.source import library


class Output(NamedTuple):
    """The way from the model's input to one of its outputs."""

    names: list[str]
    layers: list[Dense]


def read_outputs(path: Path) -> list[Output]:
    h5py = library("h5py", "lexci2")
    try:
        with h5py.File(path, "r", locking=False) as file:
            if "model_config" not in file.attrs:
                raise DataError("holds no model, or only its weights")
            ways = _ways(json.loads(file.attrs["model_config"]))
            weights = file["model_weights"]
            return [
                Output([layer["name"] for layer in way], [_dense(layer, weights) for layer in way])
                for way in ways
            ]
    except DataError as error:
        raise DataError(f"{path} {error}") from None
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError) as error:
        raise DataError(f"{path} is damaged, or no model that Keras 2 saved: {error}") from None


def _ways(model: Any) -> list[list[Any]]:
    """The settings of each layer before each output, in the order in which they run."""
    layers = model["config"]["layers"]
    for layer in layers:
        if (kind := layer["class_name"]) not in ("InputLayer", "Dense"):
            raise DataError(f"has a {kind} layer, and lexci reads Dense layers only")
    if sum(layer["class_name"] == "InputLayer" for layer in layers) > 1:
        raise DataError("has several inputs")
    dense = {layer["config"]["name"]: layer for layer in layers if layer["class_name"] == "Dense"}
    if model["class_name"] == "Sequential":
        return [[layer["config"] for layer in dense.values()]]
    ways = []
    for name, *_ in model["config"]["output_layers"]:
        way: list[Any] = []
        while name in dense and len(way) < len(dense):
            way.insert(0, dense[name]["config"])
            name = dense[name]["inbound_nodes"][0][0][0]
        ways.append(way)
    return ways


def _dense(settings: Any, weights: Any) -> Dense:
    name, activation = settings["name"], settings["activation"]
    if activation not in ("linear", "relu", "tanh"):
        raise DataError(f"has {activation} in the layer {name}, and lexci has relu and tanh")
    stored = [weights[name][key] for key in weights[name].attrs["weight_names"]]
    if any(4 * values.size > limits.MESSAGE_BYTES for values in stored):
        raise DataError(f"has more weights in the layer {name} than a policy can hold")
    kernel, *bias = (np.array(values, np.float32) for values in stored)  # (inputs, outputs)
    _, outputs = kernel.shape
    return Dense(kernel.T.copy(), bias[0] if bias else np.zeros(outputs, np.float32), activation)
