"""Describes one step of a loop as operations on rows, and differentiates many such steps."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lexci.core.arrays import Array
from lexci.learn.model_based import kernels
from lexci.learn.off_policy.fused.cache import load_or_compile

ROLLOUTS = 32  # side by side; a multiple of any processor's vector


@dataclass(frozen=True)
class Rows:
    """Consecutive rows of the tape, at the present time or `ahead` steps later."""

    start: int
    count: int
    ahead: int = 0

    def __getitem__(self, index: int) -> "Rows":
        return Rows(self.start + int(index), 1, self.ahead)

    def ago(self, steps: int) -> "Rows":
        return Rows(self.start, self.count, self.ahead - int(steps))

    @property
    def next(self) -> "Rows":
        return self.ago(-1)


class Product(NamedTuple):
    target: Rows
    source: Rows
    start: int  # of its matrix among all weights

    @property
    def stop(self) -> int:
        return self.start + self.target.count * self.source.count


class Program:
    """Operations run in the order in which they are added. kernels.py says what each does."""

    def __init__(self) -> None:
        self.block = self.weight_count = self.reach = 0
        self.operations: list[tuple[int, Rows, Rows, Rows | Product | None]] = []
        self.numbers: list[tuple[float, float]] = []

    def rows(self, count: int) -> Rows:
        self.block += count
        return Rows(self.block - count, count)

    def apply(
        self, kind: int, target: Rows, source: Rows, a: Any = 1.0, b: Any = 0.0, other: Any = None
    ) -> int:
        """Returns the operation's number, by which `Tape.numbers` can vary a and b."""
        self.operations.append((kind, target, source, other))
        self.numbers.append((float(a), float(b)))
        self.reach = max(self.reach, -source.ahead)
        return len(self.operations) - 1

    def add(self, target: Rows, source: Rows, factor: Any = 1.0, shift: Any = 0.0) -> int:
        return self.apply(kernels.AFFINE, target, source, factor, shift)

    def new(self, kind: int, source: Rows, a: Any = 1.0, b: Any = 0.0) -> Rows:
        target = self.rows(source.count)
        self.apply(kind, target, source, a, b)
        return target

    def difference(self, first: Rows, second: Rows) -> Rows:
        target = self.new(kernels.AFFINE, first)
        self.add(target, second, -1.0)
        return target

    def network(
        self, inputs: list[tuple[Rows, float, float]], widths: list[int], outputs: int, smooth: bool
    ) -> tuple[Rows, Rows, list[Product]]:
        """Each input is a row with a factor and a shift. Layers have tanh if `smooth`, else ReLU.

        The first layer takes [inputs, 1], each later one [1, the layer before], and the output
        [the last layer, inputs, 1]. Returns the rows of [inputs, 1], the output's, and all layers.
        """
        last, given = self.rows(widths[-1] if widths else 0), self.rows(len(inputs) + 1)
        for index, (row, factor, shift) in enumerate(inputs):
            self.add(given[index], row, factor, shift)
        self.add(given[len(inputs)], given[0], 0.0, 1.0)
        source, layers = given, []
        for number, width in enumerate(widths, start=1):
            layers.append(self._product(source, width))
            source = self.rows(0 if number == len(widths) else 1 + width)
            if source.count:
                self.add(source[0], given[len(inputs)])
            target = Rows(source.start + 1, width) if source.count else last
            self.apply(
                kernels.TANH if smooth else kernels.CLIP, target, layers[-1].target, 0, np.inf
            )
        layers.append(self._product(Rows(last.start, last.count + given.count), outputs))
        return given, layers[-1].target, layers

    def _product(self, source: Rows, outputs: int) -> Product:
        product = Product(self.rows(outputs), source, self.weight_count)
        self.weight_count = product.stop
        self.apply(kernels.PRODUCT, product.target, source, other=product)
        return product


class Tape:
    """A program's values over `steps` times, after `past` earlier ones that the caller fills."""

    def __init__(self, program: Program, steps: int) -> None:
        compile_kernels()
        self.steps, self.past, block = steps, max(program.reach, 1), program.block
        self.values = np.zeros((self.past + steps + 1, block, ROLLOUTS), np.float32)
        self._slopes, self._scratch = np.zeros_like(self.values), np.zeros_like(self.values[0])
        self.numbers = np.repeat(
            np.array(program.numbers, np.float32)[:, :, None], ROLLOUTS, axis=2
        )
        self._weights = np.zeros(program.weight_count + 1, np.float32)
        entries = []
        for kind, target, source, other in program.operations:
            places = [rows.start + rows.ahead * block for rows in (target, source)]
            if isinstance(other, Product):
                entries.append([kind, *places, source.count, target.count, other.start])
            else:
                entries.append([kind, *places, source.count, other.start if other else 0, 0])
        self._arguments = (
            *(np.array(entries, np.int64), self.numbers.reshape(-1, ROLLOUTS), self._weights),
            *(self.values.reshape(-1, ROLLOUTS), self.past, self.past + steps, block),
        )

    def __getitem__(self, rows: Rows) -> Array:
        """(time, row, rollout), from the earliest time on."""
        return self.values[:, rows.start : rows.start + rows.count]

    def during(self, rows: Rows) -> Array:
        """The same for the steps alone."""
        return self[rows][self.past + rows.ahead :][: self.steps]

    def weights(self, layer: Product) -> Array:
        return self._weights[layer.start : layer.stop].reshape(layer.target.count, -1)

    def run(self) -> None:
        kernels.forward(*self._arguments)

    def gradients(self, cost: Rows, layers: list[Product], steepest: float) -> list[Array]:
        """Of the mean of that row over steps and rollouts, for those layers' weights."""
        slopes, times = self._slopes, slice(self.past, self.past + self.steps)
        slopes.fill(0.0)
        slopes[times, cost.start] = 1.0
        kernels.backward(*self._arguments, slopes.reshape(-1, ROLLOUTS), self._scratch, steepest)
        return [
            (
                slopes[times, out.start : out.start + out.count] @ self.during(given).swapaxes(1, 2)
            ).sum(axis=0)
            / (self.steps * ROLLOUTS)
            for out, given, _ in layers
        ]


def compile_kernels() -> None:
    """Or load them from Numba's cache."""
    rows, operations = np.zeros((0, ROLLOUTS), np.float32), np.zeros((0, 6), np.int64)
    nothing = operations, rows, rows.ravel(), rows, 0, 0, 1
    load_or_compile(kernels.forward, lambda: kernels.forward(*nothing))
    load_or_compile(kernels.backward, lambda: kernels.backward(*nothing, rows, rows, 1.0))
