"""A lookup table as CSV: a row for each point of a grid, to be interpolated linearly."""

import csv
import io
import itertools

import numpy as np

from lexci.core.arrays import Array
from lexci.core.errors import UsageError
from lexci.core.policy import Policy
from lexci.core.spec import Spec
from lexci.core.text import cell_text
from lexci.export.formats import Exporter
from lexci.export.labels import labels
from lexci.export.samples import Samples, observation_bounds
from lexci.export.verification import Answers

_POINTS = {1: 257, 2: 65, 3: 33, 4: 17}  # on each axis, by the number of inputs
_MOST_ROWS = 250_000
_BLOCK_ROWS = 1024
_LOOSE = 4  # bounds this many times wider than the samples would waste the grid


def _encode(policy: Policy, samples: Samples, points: int | None = None) -> bytes:
    spec = policy.spec
    if spec.context_size:
        raise UsageError(
            "a table keeps no state, and this policy has a history, a delay or a rate limit; "
            "choose another format"
        )
    if spec.input_size > max(_POINTS):
        raise UsageError(
            f"a table takes up to {max(_POINTS)} inputs, and this policy has {spec.input_size}; "
            "choose another format"
        )
    points = points or _POINTS[spec.input_size]
    if (size := points**spec.input_size) > _MOST_ROWS:
        raise UsageError(
            f"that is {size:,} rows, and {_MOST_ROWS:,} is the limit; ask for fewer points"
        )
    mesh = np.meshgrid(*_axes(spec, samples, points), indexing="ij")
    grid = np.stack(mesh, axis=-1).reshape(-1, spec.input_size)
    blocks = (grid[start : start + _BLOCK_ROWS] for start in range(0, len(grid), _BLOCK_ROWS))
    outputs = np.concatenate([policy.modes(block) for block in blocks])
    names = labels([spec.action])
    if spec.loop.max_correction:
        names = [f"correction of {name}" for name in names]
    text = io.StringIO()
    header = map(cell_text, [*labels(spec.observations), *names])
    csv.writer(text, lineterminator="\n").writerow(header)
    # Every digit of a float32, in a fixed width, so that the size is known before training.
    np.savetxt(text, np.hstack([grid, outputs]).astype(np.float32), "%+.8e", ",")
    return text.getvalue().encode()


def _axes(spec: Spec, samples: Samples, points: int) -> list[Array]:
    """From bound to bound where those are tight, or else a little beyond the samples."""
    axes = []
    for values, low, high in zip(samples.inputs.T, *observation_bounds(spec), strict=True):
        least, most = float(values.min()), float(values.max())
        if not high - low <= _LOOSE * (most - least):
            margin = (most - least) / 20
            low, high = max(low, least - margin), min(high, most + margin)
        axes.append(np.unique(np.linspace(low, high, points).astype(np.float32)))
    return axes


def _run(content: bytes, policy: Policy, samples: Samples) -> dict[str, Answers]:
    spec = policy.spec
    _, *rows = csv.reader(io.StringIO(content.decode()))
    grid, outputs = np.hsplit(np.array(rows, np.float64), [spec.input_size])
    axes = [np.unique(column) for column in grid.T]
    outputs = outputs.reshape(*map(len, axes), -1)
    # Where each sample lies on each axis, as an index with a fraction, held at the ends.
    places = [
        np.interp(values, axis, np.arange(len(axis)))
        for values, axis in zip(samples.inputs.T, axes, strict=True)
    ]
    actions = np.zeros_like(samples.actions)
    for corner in itertools.product((0, 1), repeat=len(axes)):
        index, weight = [], np.ones(len(actions))
        for place, upper in zip(places, corner, strict=True):
            index.append((np.ceil(place) if upper else np.floor(place)).astype(int))
            weight *= place % 1 if upper else 1 - place % 1
        actions += weight[:, None] * outputs[tuple(index)]
    if samples.base_actions is not None:
        bounds = spec.action.low.ravel(), spec.action.high.ravel()
        actions = np.clip(actions + samples.base_actions, *bounds)
    return {"Linear interpolation": Answers(actions - samples.actions)}


TABLE = Exporter("table", _encode, _run, exact=False)
