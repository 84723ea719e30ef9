"""TFLite in float32 and int8, written to its schema and checked in LiteRT and TFLite Micro."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from lexci.core.arrays import Array
from lexci.core.layers import Dense
from lexci.core.policy import Policy
from lexci.core.version import __version__
from lexci.export import graph
from lexci.export.formats import Exporter
from lexci.export.quantising import TANH_GRID, Grid, Int8Network, quantise
from lexci.export.samples import Samples
from lexci.export.verification import Answers

_SCHEMA_VERSION = 3
_ALIGNMENT = 16  # a microcontroller reads the weights where they lie
_OPERATORS = {
    "add": ("ADD", "AddOptions"),
    "sub": ("SUB", "SubOptions"),
    "mul": ("MUL", "MulOptions"),
    "min": ("MINIMUM", "MaximumMinimumOptions"),
    "max": ("MAXIMUM", "MaximumMinimumOptions"),
}


class _Buffer(schema.BufferT):  # type: ignore[misc]
    def Pack(self, builder: Any) -> Any:
        if self.data is not None:
            builder.Prep(_ALIGNMENT, self.data.nbytes)
        return super().Pack(builder)


class ModelBuilder:
    """A value is the index of a tensor."""

    def __init__(self, int8: Int8Network | None = None) -> None:
        self._int8 = int8
        self._graph = schema.SubGraphT()
        self._graph.name = "policy"
        self._graph.tensors, self._graph.operators = [], []
        self._graph.inputs, self._graph.outputs = [], []
        self._buffers = [_Buffer()]  # the first stays empty, for tensors without data
        self._codes: list[int] = []

    def input(self, name: str, size: int) -> int:
        value = self._tensor((1, size))
        self._graph.tensors[value].name = name
        self._graph.inputs.append(value)
        return value

    def output(self, name: str, size: int, value: int) -> None:
        self._graph.tensors[value].name = name
        self._graph.outputs.append(value)

    def constant(self, values: Array) -> int:
        return self._stored(values[None])

    def apply(self, operator: graph.Operator, left: int, right: int) -> int:
        size = max(self._size(left), self._size(right))
        kind, options = _OPERATORS[operator]
        return self._operator(kind, [left, right], self._tensor((1, size)), options)

    def join(self, parts: Sequence[int]) -> int:
        result = self._tensor((1, sum(map(self._size, parts))))
        return self._operator("CONCATENATION", parts, result, "ConcatenationOptions", axis=1)

    def part(self, value: int, start: int, size: int) -> int:
        bounds = [self._stored(np.array(pair, np.int32)) for pair in ((0, start), (1, size))]
        return self._operator("SLICE", [value, *bounds], self._tensor((1, size)), "SliceOptions")

    def tanh(self, value: int) -> int:
        return self._each("TANH", value)

    def network(self, value: int, layers: Sequence[Dense]) -> int:
        if self._int8 is not None:
            return self._int8_network(value, self._int8)
        for layer in layers:
            inputs = [value, self._stored(layer.weight), self._stored(layer.bias)]
            value = self._dense(inputs, layer.activation)
            if layer.activation == "tanh":
                value = self._each("TANH", value)
        return value

    def finish(self, description: str) -> bytes:
        model = schema.ModelT()
        model.version, model.description = _SCHEMA_VERSION, description
        model.subgraphs, model.buffers, model.operatorCodes = [self._graph], self._buffers, []
        for number in self._codes:
            code = schema.OperatorCodeT()
            code.builtinCode = code.deprecatedBuiltinCode = number
            model.operatorCodes.append(code)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _int8_network(self, value: int, network: Int8Network) -> int:
        value = self.apply("mul", value, self.constant(network.input_gain))
        grid = network.input_grid
        value = self._each("QUANTIZE", value, grid)
        for layer in network.layers:
            weight = self._stored(layer.weight, layer.weight_scales)
            bias = self._stored(layer.bias, layer.weight_scales * grid.scale)
            grid = layer.grid
            value = self._dense([value, weight, bias], layer.activation, grid)
            if layer.activation == "tanh" and layer is not network.layers[-1]:
                value, grid = self._each("TANH", value, TANH_GRID), TANH_GRID
        value = self._each("DEQUANTIZE", value)
        return self._each("TANH", value) if layer.activation == "tanh" else value

    def _dense(self, inputs: list[int], activation: str, grid: Grid | None = None) -> int:
        kinds = schema.ActivationFunctionType
        return self._operator(
            "FULLY_CONNECTED",
            inputs,
            self._tensor((1, self._size(inputs[-1])), grid),
            "FullyConnectedOptions",
            fusedActivationFunction=kinds.RELU if activation == "relu" else kinds.NONE,
        )

    def _each(self, kind: str, value: int, grid: Grid | None = None) -> int:
        return self._operator(kind, [value], self._tensor((1, self._size(value)), grid))

    def _size(self, value: int) -> int:
        return int(self._graph.tensors[value].shape[-1])

    def _tensor(self, shape: tuple[int, ...], grid: Grid | None = None) -> int:
        tensor = schema.TensorT()
        tensor.shape, tensor.type = list(shape), schema.TensorType.FLOAT32
        if grid is not None:
            tensor.type = schema.TensorType.INT8
            tensor.quantization = _quantisation([grid.scale], grid.zero)
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def _stored(self, values: Array, scales: Array | None = None) -> int:
        value, buffer = self._tensor(values.shape), _Buffer()
        tensor = self._graph.tensors[value]
        tensor.type = getattr(schema.TensorType, values.dtype.name.upper())
        tensor.buffer = len(self._buffers)
        if scales is not None:
            tensor.quantization = _quantisation(scales.tolist(), 0)
        buffer.data = np.frombuffer(values.astype(values.dtype.newbyteorder("<")).tobytes(), "u1")
        self._buffers.append(buffer)
        return value

    def _operator(
        self, kind: str, inputs: Sequence[int], result: int, options: str = "", **settings: int
    ) -> int:
        if (code := getattr(schema.BuiltinOperator, kind)) not in self._codes:
            self._codes.append(code)
        operator = schema.OperatorT()
        operator.opcodeIndex = self._codes.index(code)
        operator.inputs, operator.outputs = list(inputs), [result]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")()
            vars(operator.builtinOptions).update(settings)
        self._graph.operators.append(operator)
        return result


def _quantisation(scales: list[float], zero: int) -> Any:
    parameters = schema.QuantizationParametersT()
    parameters.scale, parameters.zeroPoint = scales, [zero] * len(scales)
    return parameters


def _encode(policy: Policy, samples: Samples, int8: bool) -> bytes:
    builder = ModelBuilder(quantise(policy, samples) if int8 else None)
    graph.build(policy, builder)
    return builder.finish(f"lexci {__version__}")


def _run(content: bytes, policy: Policy, samples: Samples) -> dict[str, Answers]:
    calls = runtimes(content)
    return {name: graph.answers(call, policy.spec, samples) for name, call in calls.items()}


def runtimes(content: bytes) -> dict[str, Callable[[list[Array]], list[Array]]]:
    """The model as a function, in each runtime that this machine has."""
    lite = Interpreter(
        model_content=content,
        num_threads=1,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    lite.allocate_tensors()
    entries = [entry["index"] for entry in lite.get_input_details()]
    exits = [entry["index"] for entry in lite.get_output_details()]

    def call_lite(inputs: list[Array]) -> list[Array]:
        for index, values in zip(entries, inputs, strict=True):
            lite.set_tensor(index, values)
        lite.invoke()
        return [lite.get_tensor(index) for index in exits]

    try:
        from tflite_micro import runtime
    except ModuleNotFoundError:  # it is built for x86-64 Linux only
        return {"LiteRT": call_lite}
    micro = runtime.Interpreter.from_bytes(content, arena_size=10 * len(content) + 2**16)

    def call_micro(inputs: list[Array]) -> list[Array]:
        for index, values in enumerate(inputs):
            micro.set_input(values, index)
        micro.invoke()
        return [micro.get_output(index) for index in range(len(exits))]

    return {"LiteRT": call_lite, "TFLite Micro": call_micro}


FLOAT32 = Exporter("tflite", partial(_encode, int8=False), _run, ("recurrent",))
INT8 = Exporter("tflite_int8", partial(_encode, int8=True), _run, exact=False)
