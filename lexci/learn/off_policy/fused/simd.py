"""Vectors of float32 for Numba, as wide as this processor's registers.

They are written as LLVM's portable vector types, so speed does not hang on an auto-vectoriser, and
no BLAS is needed. A matrix here is a 2-D float32 array; nothing checks its bounds.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

_Function = TypeVar("_Function", bound=Callable[..., Any])

_X86 = binding.get_process_triple().startswith("x86_64")
_FEATURES = numba.core.registry.cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
# A tile of 6 rows and this many vectors, with its operands, fills the 16 or 32 registers.
TILE_VECTORS = 2 if _X86 and LANES < 16 else 4

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR, _INTEGERS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT32, LANES)
_FLUSH_DENORMALS = 0x8040  # in x86's MXCSR

# Kernels allocate nothing, so reference counting is off.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: _Function) -> _Function:
    """A function for other compiled code to call."""
    compiled = numba.njit(no_cpython_wrapper=True, **OPTIONS)(function)
    # Numba would compile it again for each constant that a caller passes.
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: template([*map(types.unliteral, args)], kws)
    return cast(_Function, compiled)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("lexci_vector")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


register_model(_VectorType)(_VectorModel)
_vector = _VectorType()


def _instruction(result: Any, arity: int) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(builder, *operands)` callable in kernels.

    Whole numbers arrive as int64, other numbers as vectors and arrays as `_Matrix`.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(builder, *_operands(context, builder, signature, values))
            return context.get_dummy_value() if result is types.none else value

        # Numba reads the number of arguments from the typing function's signature.
        typings = (
            lambda _: (result(), generate),
            lambda _, a: (result(a), generate),
            lambda _, a, b: (result(a, b), generate),
            lambda _, a, b, c: (result(a, b, c), generate),
            lambda _, a, b, c, d: (result(a, b, c, d), generate),
            lambda _, a, b, c, d, e: (result(a, b, c, d, e), generate),
        )
        return intrinsic(typings[arity])

    return define


class _Matrix:
    def __init__(self, builder: Any, array: Any) -> None:
        self._builder = builder
        self._start = builder.bitcast(array.data, ir.IntType(8).as_pointer())
        self._strides = cgutils.unpack_tuple(builder, array.strides)
        self.shape = cgutils.unpack_tuple(builder, array.shape)

    def pointer(self, row: Any, column: Any, down: int = 0) -> Any:
        """To the number that lies `down` rows below that place."""
        builder, (row_stride, column_stride) = self._builder, self._strides
        rows = builder.mul(builder.add(row, _INT64(down)), row_stride)
        offset = builder.add(rows, builder.mul(column, column_stride))
        return builder.bitcast(builder.gep(self._start, [offset]), _FLOAT.as_pointer())

    def vectors(self, row: Any, column: Any, down: int = 0, across: int = 0) -> Any:
        """Likewise to a vector, `across` vectors to the right. The row must be contiguous."""
        first = self._builder.bitcast(self.pointer(row, column, down), _VECTOR.as_pointer())
        return self._builder.gep(first, [_INT64(across)])


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> Iterator[Any]:
    for kind, value in zip(signature.args, values, strict=True):
        if isinstance(kind, types.Array):
            yield _Matrix(builder, context.make_array(kind)(context, builder, value))
        elif isinstance(kind, types.Integer):
            yield context.cast(builder, value, kind, types.int64)
        elif isinstance(kind, types.Float):
            yield _broadcast(builder, context.cast(builder, value, kind, types.float32))
        else:
            yield value


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(_INTEGERS, lanes))


def _broadcast(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, None), number, _INT32(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _call(builder: Any, name: str, *operands: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, operands)


def _arithmetic(python: Any, name: str) -> None:
    """Between two vectors, or a vector and a float."""

    def result(x: Any, y: Any) -> Any:
        fits = _vector in (x, y) and all(isinstance(v, _VectorType | types.Float) for v in (x, y))
        return _vector if fits else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature, values)
        return getattr(builder, name)(*operands, flags=["contract"])

    type_callable(python)(lambda _: result)
    for kinds in ((_vector, _vector), (_vector, types.Float), (types.Float, _vector)):
        lower_builtin(python, *kinds)(generate)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")


@_instruction(_vector, 1)
def vector(builder: Any, number: Any) -> Any:
    return number


@_instruction(_vector, 3)
def load(builder: Any, matrix: _Matrix, row: Any, column: Any) -> Any:
    return builder.load(matrix.vectors(row, column), align=4)


@_instruction(types.none, 4)
def store(builder: Any, matrix: _Matrix, row: Any, column: Any, values: Any) -> None:
    builder.store(values, matrix.vectors(row, column), align=4)


@_instruction(_vector, 1)
def sqrt(builder: Any, values: Any) -> Any:
    return _call(builder, "sqrt", values)


@_instruction(_vector, 4)
def if_less(builder: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane. With a NaN in `x` or `y`, it is `otherwise`."""
    return builder.select(builder.fcmp_ordered("<", x, y), then, otherwise)


@_instruction(types.float32, 1)
def total(builder: Any, values: Any) -> Any:
    step = LANES
    while step := step // 2:
        partners = [lane ^ step for lane in range(LANES)]
        values = builder.fadd(values, _shuffle(builder, values, values, partners))
    return builder.extract_element(values, _INT32(0))


@_instruction(_vector, 1)
def nearest_whole(builder: Any, values: Any) -> Any:
    return _call(builder, "rint", values)


@_instruction(_vector, 1)
def two_to_the(builder: Any, whole: Any) -> Any:
    """For exponents from -126 to 127."""
    integers = builder.fptosi(whole, _INTEGERS)
    biased = builder.add(integers, ir.Constant(_INTEGERS, [127] * LANES))
    return builder.bitcast(builder.shl(biased, ir.Constant(_INTEGERS, [23] * LANES)), _VECTOR)


@_instruction(types.none, 4)
def transpose_square(builder: Any, out: _Matrix, matrix: _Matrix, row: Any, column: Any) -> None:
    """Of LANES rows and columns from that place, to the mirrored place in `out`."""
    rows = [builder.load(matrix.vectors(row, column, down), align=4) for down in range(LANES)]
    half = LANES // 2
    low = [lane // 2 + LANES * (lane % 2) for lane in range(LANES)]
    for _ in range(LANES.bit_length() - 1):  # each round interleaves the two halves
        rows = [
            _shuffle(builder, rows[index], rows[index + half], [lane + shift for lane in low])
            for index in range(half)
            for shift in (0, half)
        ]
    for down, values in enumerate(rows):
        builder.store(values, out.vectors(column, row, down), align=4)


@intrinsic  # type: ignore[untyped-decorator]
def as_matrix(_: Any, flat: Any, rows: Any, columns: Any, stride: Any) -> Any:
    """A view of a 1-D array whose rows begin `stride` numbers apart."""
    kind = types.Array(types.float32, 2, "A")

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(flat)(context, builder, values[0]).data
        view, size = context.make_array(kind)(context, builder), _INT64(4)
        strides = [builder.mul(values[3], size), size]
        populate_array(view, data, list(values[1:3]), strides, size, meminfo=None)
        return view._getvalue()

    return kind(flat, types.int64, types.int64, types.int64), generate


def tile(rows: int, vectors: int) -> Any:
    """An instruction that computes this much of `left @ right` in registers."""

    def emit(builder: Any, out: _Matrix, left: _Matrix, right: _Matrix, row: Any, at: Any) -> None:
        places = [(down, across) for down in range(rows) for across in range(vectors)]
        sums = {p: cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None)) for p in places}
        with cgutils.for_range(builder, left.shape[1]) as loop:
            pointers = [right.vectors(loop.index, at, 0, across) for across in range(vectors)]
            loaded = [builder.load(pointer, align=4) for pointer in pointers]
            for down in range(rows):
                factor = _broadcast(builder, builder.load(left.pointer(row, loop.index, down)))
                for across, values in enumerate(loaded):
                    sum_ = sums[down, across]
                    builder.store(
                        _call(builder, "fmuladd", factor, values, builder.load(sum_)), sum_
                    )
        for place, sum_ in sums.items():
            builder.store(builder.load(sum_), out.vectors(row, at, *place), align=4)

    return _instruction(types.none, 5)(emit)


def _control_register(builder: Any, verb: str, value: Any) -> Any:
    slot = cgutils.alloca_once_value(builder, builder.trunc(value, _INT32))
    if _X86:  # elsewhere denormals are not slow
        kind = ir.FunctionType(ir.VoidType(), [slot.type])
        name = f"llvm.x86.sse.{verb}mxcsr"
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [slot])
    return builder.zext(builder.load(slot), _INT64)


@_instruction(types.int64, 0)
def flush_denormals(builder: Any) -> Any:
    """For this thread, until `restore_denormals` gets the result."""
    before = _control_register(builder, "st", _INT64(0))
    _control_register(builder, "ld", builder.or_(before, _INT64(_FLUSH_DENORMALS)))
    return before


@_instruction(types.none, 1)
def restore_denormals(builder: Any, before: Any) -> None:
    _control_register(builder, "ld", before)
