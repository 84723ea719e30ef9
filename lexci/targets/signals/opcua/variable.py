"""A signal's node, with the type, unit and limits that the server gives it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from asyncua import ua

from lexci.config.opcua import OpcUaNode
from lexci.core.errors import DataError
from lexci.core.text import printable
from lexci.targets.signals.opcua.browsing import Browser
from lexci.targets.signals.opcua.session import Session, attribute, value_of
from lexci.targets.signals.quantity import Quantity, described

_Type, _Attribute = ua.VariantType, ua.AttributeIds
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_RANGES: dict[ua.VariantType, tuple[float, float]] = {
    _Type.Boolean: (0, 1),
    _Type.SByte: (-(2**7), 2**7 - 1),
    _Type.Byte: (0, 2**8 - 1),
    **{_Type[f"Int{n}"]: (-(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (16, 32, 64)},
    **{_Type[f"UInt{n}"]: (0, 2**n - 1) for n in (16, 32, 64)},
    _Type.Float: (-_LARGEST_FLOAT, _LARGEST_FLOAT),
    _Type.Double: (-np.inf, np.inf),
}
_ANY_TYPE = 24  # BaseDataType. Those below are concrete, and from here to Enumeration abstract.
_DEEPEST_TYPE = 16
_NAMING = ("EnumStrings", "EnumValues")
_READABLE, _WRITABLE = 1, 2  # bits of an access level


@dataclass(frozen=True)
class Variable:
    node: ua.NodeId
    index: int | None
    type: ua.VariantType
    access: int
    quantity: Quantity  # with the range of its type and the config's
    settable: Quantity  # with the server's EURange, which a measurement may leave

    @property
    def is_readable(self) -> bool:
        return bool(self.access & _READABLE)

    @property
    def is_writable(self) -> bool:
        return bool(self.access & _WRITABLE)

    def number(self, answer: ua.DataValue) -> float | None:
        """None if the answer is bad, uncertain or no number."""
        value = value_of(answer)
        if self.index is not None and isinstance(value, list) and len(value) == 1:
            (value,) = value
        if not isinstance(value, int | float):
            return None
        # So that the 0.1 of a PLC equals the 0.1 of a config.
        return float(str(np.float32(value)) if self.type is _Type.Float else value)

    def setting(self, number: float) -> ua.WriteValue:
        """In the node's exact type, and without a status or times, which PLCs refuse."""
        low, high = self.settable.low, self.settable.high
        value: Any = number
        if self.type is _Type.Float:
            if not low <= (value := float(np.float32(number))) <= high:  # only by that rounding
                value = float(np.nextafter(np.float32(value), np.float32((low + high) / 2)))
        elif self.type is _Type.Double:
            value = float(number)
        else:
            value = bool(round(number)) if self.type is _Type.Boolean else round(number)
        variant = ua.Variant(value if self.index is None else [value], self.type)
        part = None if self.index is None else str(self.index)
        return ua.WriteValue(self.node, _Attribute.Value, part, ua.DataValue(variant, None))


async def look_up(session: Session, browser: Browser, name: str, stated: OpcUaNode) -> Variable:
    node = await browser.find(stated.node)
    about = (_Attribute.NodeClass, _Attribute.DataType, _Attribute.ValueRank)
    asked = [attribute(node, which) for which in (*about, _Attribute.UserAccessLevel)]
    *answers, now = await session.fetch([*asked, attribute(node, index=stated.index)])
    kind, data_type, rank, access = map(value_of, answers)
    if kind is None:
        raise DataError(f"the server answers {status_of(answers[0])}")
    if kind != ua.NodeClass.Variable or not isinstance(data_type, ua.NodeId):
        raise DataError("it is no variable")
    _check_shape(stated.index, rank, now)
    wire_type = await _wire_type(browser, data_type, now)
    found = await browser.properties(node, "EngineeringUnits", "EURange", *_NAMING)
    if wire_type is _Type.Int32 and data_type != ua.NodeId(ua.Int32(ua.ObjectIds.Int32)):
        found |= await browser.properties(data_type, *_NAMING)
    resolution = 0.0 if wire_type in (_Type.Float, _Type.Double) else 1.0
    quantity = described(Quantity(name, "", *_RANGES[wire_type], resolution), stated)
    if (units := found.get("EngineeringUnits")) and not stated.unit:
        quantity = replace(quantity, unit=_text(units.DisplayName))
    quantity = settable = replace(quantity, choices={**_choices(found), **quantity.choices})
    if (span := found.get("EURange")) and span.Low < span.High:
        low, high = max(quantity.low, span.Low), min(quantity.high, span.High)
        settable = replace(quantity, low=low, high=high)
    level = access if isinstance(access, int) else _READABLE | _WRITABLE
    return Variable(node, stated.index, wire_type, level, quantity, settable)


def status_of(answer: ua.DataValue) -> str:
    return answer.StatusCode.name if answer.StatusCode else "Good"


def _check_shape(index: int | None, rank: object, now: ua.DataValue) -> None:
    """A server that ignores an index would replace the whole array when one element is written."""
    value = value_of(now)
    if index is None:
        if isinstance(value, list) or (isinstance(rank, int) and rank >= 0):
            raise DataError("it is an array; choose an element, as in {node: ..., index: 0}")
    elif rank == ua.ValueRank.Scalar:
        raise DataError("it is no array; remove its index")
    elif value is None:
        raise DataError(f"for the element {index}, the server answers {status_of(now)}")
    elif isinstance(value, list) and len(value) != 1:
        raise DataError("the server cannot give one element of an array")


async def _wire_type(browser: Browser, data_type: ua.NodeId, now: ua.DataValue) -> ua.VariantType:
    """A PLC's own types, such as WORD, are subtypes of the standard's."""
    found, ancestor = now.Value.VariantType if now.Value else _Type.Null, data_type
    for _ in range(_DEEPEST_TYPE):
        number = ancestor.Identifier if ancestor.NamespaceIndex == 0 else None
        if isinstance(number, int) and number <= ua.ObjectIds.Enumeration:
            if number == ua.ObjectIds.Enumeration:
                return _Type.Int32
            found = _Type(number) if number < _ANY_TYPE else found
            break
        if (parent := await browser.supertype(ancestor)) is None:
            break
        ancestor = parent
    if found not in _RANGES:
        raise DataError(f"its type is {found.name}, and a signal is a number or a Boolean")
    return found


def _choices(properties: dict[str, Any]) -> dict[str, float]:
    named = [(text, at) for at, text in enumerate(properties.get("EnumStrings", ()))]
    named += [(each.DisplayName, each.Value) for each in properties.get("EnumValues", ())]
    return {_text(text): float(value) for text, value in named if _text(text)}


def _text(text: ua.LocalizedText) -> str:
    return printable(text.Text or "", 64).strip()
