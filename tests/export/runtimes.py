"""Runs exported models as a user would: by the names of their inputs, carrying the state along."""

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from tflite_micro import runtime


def onnx_runtime(content):
    session = onnxruntime.InferenceSession(content)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def litert(content):
    lite = Interpreter(model_content=content)
    lite.allocate_tensors()

    def call(inputs):
        for entry in lite.get_input_details():
            lite.set_tensor(entry["index"], inputs[entry["name"]])
        lite.invoke()
        return {out["name"]: lite.get_tensor(out["index"]) for out in lite.get_output_details()}

    return call


def tflite_micro(content):
    micro = runtime.Interpreter.from_bytes(content, arena_size=2**16)

    def call(inputs):
        for index, values in enumerate(inputs.values()):
            micro.set_input(values, index)
        micro.invoke()
        names = ["action", "next_state"][: 1 + ("state" in inputs)]
        return {name: micro.get_output(index) for index, name in enumerate(names)}

    return call


def play(call, spec, observations, base_actions=None, memory=0):
    """The actions of one episode of flat observations."""
    size = (spec.context_size and spec.context_size + 1) + memory
    state, actions = np.zeros((1, size), np.float32), []
    for step, observation in enumerate(observations):
        inputs = {"observation": np.float32([observation])}
        if size:
            inputs["state"] = state
        if base_actions is not None:
            inputs["base_action"] = np.float32([base_actions[step]])
        outputs = call(inputs)
        state = outputs.get("next_state")
        actions.append(outputs["action"][0])
    return np.array(actions)
