"""A batch as the flat columns that replay memory holds, in physical units."""

import numpy as np

from lexci.core.arrays import Array
from lexci.core.batch import CONTEXT, NEXT_CONTEXT, Batch
from lexci.core.checks import check_batch
from lexci.core.spec import DESIRED_GOAL, Spec
from lexci.replay.memory import Columns, Layout
from lexci.replay.packed import Packed


def layout_of(spec: Spec) -> Layout:
    dtypes = spec.input_dtype, np.dtype(spec.action.dtype)
    inputs, actions = (np.float64 if dtype.itemsize > 4 else np.float32 for dtype in dtypes)
    stored = Packed(inputs, is_byte) if (is_byte := _byte_places(spec)).any() else inputs
    return {
        "inputs": ((spec.input_size,), stored),
        "actions": ((spec.action.size,), actions),
        "rewards": ((), np.float32),
        "next_inputs": ((spec.input_size,), stored),
        "discounts": ((), np.float32),
        "weights": ((), np.float32),
    }


def columns_of(batch: Batch, spec: Spec, layout: Layout) -> Columns:
    check_batch(batch, spec)
    columns = {
        "inputs": spec.flatten(batch.observations, batch.extras.get(CONTEXT)),
        "actions": batch.actions.reshape(-1, spec.action.size),
        "rewards": batch.rewards,
        "next_inputs": spec.flatten(batch.next_observations, batch.extras.get(NEXT_CONTEXT)),
        "discounts": batch.discounts,
        "weights": np.ones(len(batch)) if batch.weights is None else batch.weights,
    }
    dtypes = {
        n: kind.dtype if isinstance(kind, Packed) else kind for n, (_, kind) in layout.items()
    }
    # The fused update is compiled for arrays of just this kind.
    return {n: np.require(v, dtypes[n], ["C", "A", "W"]) for n, v in columns.items()}


def _byte_places(spec: Spec) -> Array:
    """Which values of the flat input are uint8, now or in its history."""
    earlier = [signal for signal in spec.observations if signal.name != DESIRED_GOAL]
    signals = [*spec.observations, *earlier * spec.loop.history]
    is_byte = np.repeat([s.dtype == "uint8" for s in signals], [s.size for s in signals])
    return np.pad(is_byte, (0, spec.input_size - len(is_byte)))
