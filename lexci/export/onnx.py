"""ONNX, checked in ONNX Runtime."""

import json
import os
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lexci.core.arrays import Array
from lexci.core.layers import Activation, Dense
from lexci.core.network import Encoder
from lexci.core.policy import WITH_CHOICES, Policy
from lexci.core.version import __version__
from lexci.export import graph
from lexci.export.formats import Exporter
from lexci.export.labels import labels, reference_labels
from lexci.export.samples import Samples
from lexci.export.verification import Answers

# Unless this is set before it loads, ONNX Runtime reports to its maker over the internet.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

# Old enough for the importers of embedded toolchains.
_OPSET = 13
_IR_VERSION = 7
_FORBIDDEN = -1e30  # as a logit


class _Builder:
    def __init__(self) -> None:
        self.graph = onnx.GraphProto(name="policy")

    def input(self, name: str, size: int) -> str:
        self.graph.input.append(_rows(name, size))
        return name

    def output(self, name: str, size: int, value: str) -> None:
        self.graph.node.append(helper.make_node("Identity", [value], [name]))
        self.graph.output.append(_rows(name, size))

    def constant(self, values: Array) -> str:
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def apply(self, operator: graph.Operator, left: str, right: str) -> str:
        return self._node(operator.capitalize(), left, right)

    def join(self, parts: Sequence[str]) -> str:
        constants = {tensor.name for tensor in self.graph.initializer}
        rows = [self._repeated(part) if part in constants else part for part in parts]
        return self._node("Concat", *rows, axis=1)

    def part(self, value: str, start: int, size: int) -> str:
        bounds = (self.constant(np.array([n], np.int64)) for n in (start, start + size, 1))
        return self._node("Slice", value, *bounds)

    def network(self, value: str, layers: Sequence[Dense]) -> str:
        for layer in layers:
            weight, bias = self.constant(layer.weight), self.constant(layer.bias)
            value = self._node("Gemm", value, weight, bias, transB=1)
            value = self._activated(value, layer.activation)
        return value

    def tanh(self, value: str) -> str:
        return self._node("Tanh", value)

    def encode(self, pixels: str, encoder: Encoder, shape: tuple[int, ...], frames: int) -> str:
        stored = shape if encoder.channels_first else (*shape[1:], shape[0] // frames)
        images = self._node("Reshape", pixels, self.constant(np.array([-1, *stored], np.int64)))
        if not encoder.channels_first:
            images = self._node("Transpose", images, perm=[0, 3, 1, 2])
            if frames > 1:  # so far each has a row of its own
                stacked = self.constant(np.array([-1, *shape], np.int64))
                images = self._node("Reshape", images, stacked)
        for layer in encoder.layers:
            images = self._node(
                "Conv",
                *(images, self.constant(layer.weight), self.constant(layer.bias)),
                kernel_shape=list(layer.weight.shape[2:]),
                strides=[layer.stride] * 2,
                pads=[layer.padding] * 4,
            )
            images = self._activated(images, layer.activation)
        return self._node("Flatten", images, axis=1)

    def choose(self, logits: str, mask: str | None) -> tuple[str, str]:
        def number(value: float) -> str:
            return self.constant(np.array([value], np.float32))

        # ArgMax finds some entry even among NaNs, and that may be a forbidden one.
        size = self._node("ReduceSum", self._node("Abs", logits), self.constant(np.ones(1, "i8")))
        is_sound = self._node("Less", size, number(-_FORBIDDEN))
        if mask is not None:
            allowed = self._node("Greater", mask, zero := number(0))
            logits = self._node("Where", allowed, logits, number(_FORBIDDEN))
        best = self._node("ArgMax", logits, axis=1, keepdims=1)
        index = self._node("Cast", best, to=onnx.TensorProto.FLOAT)
        probabilities = self._node("Softmax", logits, axis=1)
        if mask is not None:
            some = self._node("Greater", self._node("ReduceMax", mask, axes=[1], keepdims=1), zero)
            is_sound = self._node("And", is_sound, some)
            probabilities = self._node("Where", allowed, probabilities, zero)
        return self._node("Where", is_sound, index, number(np.nan)), probabilities

    def below(self, left: str, right: str) -> str:
        return self._node("Cast", self._node("Less", left, right), to=onnx.TensorProto.FLOAT)

    def _activated(self, value: str, activation: Activation) -> str:
        return value if activation == "linear" else self._node(activation.capitalize(), value)

    def _repeated(self, constant: str) -> str:
        """Once for each row of the batch."""
        shape = self._node("Shape", self.part(self.graph.input[0].name, 0, 1))
        return self._node("Expand", constant, shape)

    def _node(self, kind: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"{kind.lower()}{len(self.graph.node)}"
        node = helper.make_node(kind, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.graph.node.append(node)
        return name


def _rows(name: str, size: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", size])


def _encode(policy: Policy, samples: Samples) -> bytes:
    builder = _Builder()
    graph.build(policy, builder)
    model = helper.make_model(
        builder.graph,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="lexci",
        producer_version=__version__,
        model_version=policy.version,
    )
    names = {"observation": _observation_names(policy), "action": labels([policy.spec.action])}
    if given := reference_labels(policy.spec):
        names["reference"] = given
    helper.set_model_props(model, {key: json.dumps(names[key]) for key in names})
    onnx.checker.check_model(model, full_check=True)
    content: bytes = model.SerializeToString()
    return content


def _observation_names(policy: Policy) -> list[str]:
    """An image has one for all its values, since theirs could outweigh the weights."""
    images, names = {encoder.signal for encoder in policy.encoders}, []
    for signal in policy.spec.observations:
        names += [f"{signal.name} {signal.shape}"] if signal.name in images else labels([signal])
    return names


def _run(content: bytes, policy: Policy, samples: Samples) -> dict[str, Answers]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    names = [entry.name for entry in session.get_inputs()]

    def call(inputs: list[Array]) -> list[Array]:
        return list(session.run(None, dict(zip(names, inputs, strict=True))))

    return {"ONNX Runtime": graph.answers(call, policy.spec, samples)}


ONNX = Exporter("onnx", _encode, _run, (*WITH_CHOICES, "convolutional", "recurrent", "tracking"))
