"""ONNX, checked in ONNX Runtime."""

import json
import os
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lexci import __version__
from lexci.core.arrays import Array
from lexci.core.layers import Dense
from lexci.core.policy import Policy
from lexci.export import graph
from lexci.export.formats import Format
from lexci.export.labels import labels
from lexci.export.samples import Samples

# Old enough for the importers of embedded toolchains.
_OPSET = 13
_IR_VERSION = 7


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
            if layer.activation != "linear":
                value = self._node(layer.activation.capitalize(), value)
        return value

    def _repeated(self, constant: str) -> str:
        """Once for each row of the batch."""
        shape = self._node("Shape", self.part(self.graph.input[0].name, 0, 1))
        return self._node("Expand", constant, shape)

    def _node(self, kind: str, *inputs: str, **attributes: int) -> str:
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
    names = {"observation": policy.spec.observations, "action": (policy.spec.action,)}
    helper.set_model_props(model, {key: json.dumps(labels(names[key])) for key in names})
    onnx.checker.check_model(model, full_check=True)
    content: bytes = model.SerializeToString()
    return content


def _run(content: bytes, policy: Policy, samples: Samples) -> dict[str, Array]:
    # Unless this is set before it loads, ONNX Runtime reports to its maker over the internet.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    names = [entry.name for entry in session.get_inputs()]

    def call(inputs: list[Array]) -> list[Array]:
        return list(session.run(None, dict(zip(names, inputs, strict=True))))

    return {"ONNX Runtime": graph.differences(call, policy.spec, samples)}


ONNX = Format(_encode, _run)
