"""Matrix arithmetic. Rows are contiguous and whole vectors long, unless a function says not."""

from typing import Any

from lexci.core.arrays import Array
from lexci.learn.off_policy.fused.simd import (
    LANES,
    TILE_VECTORS,
    if_less,
    kernel,
    load,
    nearest_whole,
    store,
    tile,
    total,
    transpose_square,
    two_to_the,
    vector,
)

_WIDE = TILE_VECTORS * LANES
_six_wide, _four_wide, _one_wide = (tile(rows, TILE_VECTORS) for rows in (6, 4, 1))
_eight_narrow, _one_narrow = tile(8, 1), tile(1, 1)
_LN_2 = 0.6931471805599453


@kernel
def multiply(out: Array, left: Array, right: Array) -> None:
    """out = left @ right, for as many columns as `right` has. `left` may have any strides."""
    rows, columns = left.shape[0], right.shape[1]
    wide = columns - columns % _WIDE
    for column in range(0, wide, _WIDE):
        row = 0
        while row < rows:
            if rows - row >= 6 and rows - row != 8:
                _six_wide(out, left, right, row, column)
                row += 6
            elif rows - row >= 4:
                _four_wide(out, left, right, row, column)
                row += 4
            else:
                _one_wide(out, left, right, row, column)
                row += 1
    for column in range(wide, columns, LANES):
        for row in range(0, rows - 7, 8):
            _eight_narrow(out, left, right, row, column)
        for row in range(rows - rows % 8, rows):
            _one_narrow(out, left, right, row, column)


@kernel
def multiply_transposed(out: Array, left: Array, right: Array, scratch: Array) -> None:
    """out = left @ right.T, for any number of rows in `right`."""
    rows, depth = right.shape
    whole = rows - rows % LANES
    for row in range(0, whole, LANES):
        for column in range(0, depth, LANES):
            transpose_square(scratch, right, row, column)
    multiply(out, left, scratch[:depth, :whole])
    for row in range(whole, rows):
        for other in range(left.shape[0]):
            sums = vector(0.0)
            for column in range(0, depth, LANES):
                sums = sums + load(left, other, column) * load(right, row, column)
            out[other, row] = total(sums)


@kernel
def copy(out: Array, matrix: Array) -> None:
    for row in range(matrix.shape[0]):
        for column in range(0, matrix.shape[1], LANES):
            store(out, row, column, load(matrix, row, column))


@kernel
def tanh(values: Any) -> Any:
    """Of a vector, to about 1e-7."""
    bounded = if_less(values, -10.0, -10.0, if_less(10.0, values, 10.0, values))
    exponent = bounded * (2.0 / _LN_2)
    # A NaN has no whole part; it passes through `rest`.
    whole = if_less(exponent, 100.0, nearest_whole(exponent), 0.0)
    rest = (exponent - whole) * _LN_2
    series = 1 / 24 + rest * (1 / 120 + rest * (1 / 720))
    series = 1.0 + rest * (1.0 + rest * (1 / 2 + rest * (1 / 6 + rest * series)))
    return 1.0 - 2.0 / (series * two_to_the(whole) + 1.0)
