"""Which format holds which kind of policy."""

from lexci.core.errors import UsageError
from lexci.core.policy import Policy, Trait

_WHOLE = 2**24  # up to here, a float32 holds every whole number

# Beside dense networks with continuous actions, which each of them holds.
TRAITS: dict[str, tuple[Trait, ...]] = {
    "c": ("discrete", "recurrent"),
    "blob": ("discrete", "recurrent"),
    "onnx": ("discrete", "convolutional", "recurrent"),
    "tflite": ("recurrent",),
    "tflite_int8": (),
    "table": (),
}


def require_held(name: str, policy: Policy) -> None:
    if name not in TRAITS:
        return  # a format from a higher layer, which refuses for itself
    try:
        policy.require_only(TRAITS[name], f"the format {name}")
    except UsageError as error:
        able = [other for other, traits in TRAITS.items() if set(policy.traits) <= set(traits)]
        raise UsageError(f"{error}; choose {' or '.join(able)}") from None
    spec = policy.spec
    if spec.choices and (far := max(-spec.action.low, spec.action.high)) > _WHOLE:
        raise UsageError(
            f"an export gives its action as a float32, which holds whole numbers up to "
            f"±{_WHOLE:,}, and this one reaches ±{far:,.0f}"
        )
