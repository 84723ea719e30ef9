"""An ECU as its A2L file describes it. A flaw in a part that is not used does no harm."""

import math
import re
import struct
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lexci.core.errors import DataError
from lexci.core.text import suggestion
from lexci.targets.signals.xcp.a2l.blocks import Block, parse_number, read_blocks
from lexci.targets.signals.xcp.a2l.interface import Interface, sampling_events, xcp_data
from lexci.targets.signals.xcp.a2l.methods import read_method
from lexci.targets.signals.xcp.conversion import IDENTITY
from lexci.targets.signals.xcp.variable import Variable

_CODES = {
    "UBYTE": "B",
    "SBYTE": "b",
    "UWORD": "H",
    "SWORD": "h",
    "ULONG": "I",
    "SLONG": "i",
    "A_UINT64": "Q",
    "A_INT64": "q",
    "FLOAT16_IEEE": "e",
    "FLOAT32_IEEE": "f",
    "FLOAT64_IEEE": "d",
}
_OBJECTS = ("MEASUREMENT", "CHARACTERISTIC", "INSTANCE")
_TYPES = ("TYPEDEF_MEASUREMENT", "TYPEDEF_CHARACTERISTIC", "TYPEDEF_STRUCTURE")
# Where the conversion and the lower limit stand among a block's words.
_POSITIONS = {
    "MEASUREMENT": (3, 6),
    "TYPEDEF_MEASUREMENT": (3, 6),
    "CHARACTERISTIC": (6, 7),
    "TYPEDEF_CHARACTERISTIC": (5, 6),
}
_BESIDE_VALUES = re.compile(
    r"(AXIS_|NO_|SRC_ADDR|RIP_ADDR|OFFSET_|SHIFT_OP|DIST_OP|RESERVED|IDENT).*"
)
_NOT_CALIBRATED = ("NO_CALIBRATION", "NOT_IN_MCD_SYSTEM", "OFFLINE_CALIBRATION")


class Epk(NamedTuple):
    """The text by which a build of the ECU's software is known."""

    text: str
    address: int | None
    extension: int


class Description:
    def __init__(
        self, path: Path, encoding: str | None, module: str | None, transport: str
    ) -> None:
        self.name = path.name
        self._module = self._chosen(read_blocks(path, encoding), module)
        self.interface = Interface(self._module, transport)
        self._blocks: dict[str, dict[str, list[Block]]] = defaultdict(lambda: defaultdict(list))
        for block in self._module.blocks:
            self._blocks[block.kind][block.name].append(block)
        self._parameters = self._module.first("MOD_PAR")
        self._variables: dict[str, Variable] = {}

    @property
    def epk(self) -> Epk | None:
        stated = self._parameters
        if not (stated and stated.has("EPK") and (text := stated.text("EPK").rstrip("\0 "))):
            return None
        if not stated.has("ADDR_EPK"):
            return Epk(text, None, 0)
        address, extension, _ = self._mapped(stated.whole("ADDR_EPK"))
        return Epk(text, address, extension)

    @property
    def has_byte_order(self) -> bool:
        """Or else Intel's is presumed."""
        is_common = any(block.has("BYTE_ORDER") for block in self._module.all("MOD_COMMON"))
        return is_common or self.interface.is_big_endian

    def variable(self, name: str) -> Variable:
        """`name` may go on to an element, as in `name[3]`, or to a member, as in `name.member`."""
        if name not in self._variables:
            self._variables[name] = self._located(name)
        return self._variables[name]

    def _chosen(self, root: Block, name: str | None) -> Block:
        modules = {m.name: m for project in root.all("PROJECT") for m in project.all("MODULE")}
        if not modules:
            raise DataError(f"{self.name} is no A2L file: it has no PROJECT with a MODULE")
        if name is None and len(modules) > 1:
            names = ", ".join(modules)
            raise DataError(f"{self.name} describes {names}; name one under target.xcp.module")
        if name is not None and name not in modules:
            raise DataError(f"{self.name} has no module {name}; {suggestion(name, modules)}")
        return modules[name or next(iter(modules))]

    def _named(self, name: str, kinds: tuple[str, ...]) -> Block | None:
        found = [block for kind in kinds for block in self._blocks[kind].get(name, ())]
        # Merged files repeat their conversions and layouts word for word.
        if other := next((block for block in found if block.words != found[0].words), None):
            raise DataError(f"{found[0].place} and {other.place} both define {name}")
        return found[0] if found else None

    def _referred(self, user: Block, name: str, kinds: tuple[str, ...]) -> Block:
        if (block := self._named(name, kinds)) is None:
            raise user.flaw(f"needs the {kinds[0]} {name}, which the file does not have")
        return block

    def _located(self, name: str) -> Variable:
        for end in reversed([match.start() for match in re.finditer(r"[.\[]|$", name)]):
            if top := self._named(name[:end], _OBJECTS):
                break
        else:
            known = (known for kind in _OBJECTS for known in self._blocks[kind])
            problem = f"{self.name} has no measurement or characteristic {name}"
            raise DataError(f"{problem}; {suggestion(name, known)}")
        if top.has("VIRTUAL") or top.has("VIRTUAL_CHARACTERISTIC"):
            raise top.flaw("is virtual: a tool computes it, and the ECU does not have it")
        if top.has("OVERWRITE"):
            raise top.flaw("has an OVERWRITE, which lexci does not support")
        variants = [
            v for c in self._module.all("VARIANT_CODING") for v in c.all("VAR_CHARACTERISTIC")
        ]
        if any(variant.name == top.name for variant in variants):
            raise top.flaw("has an address for each variant, which lexci does not support")
        path, offset = self._descend(top, name, end)
        leaf, code = path[-1], self._code(path[-1])
        start = top.whole("ECU_ADDRESS" if top.kind == "MEASUREMENT" else 3)
        address, extension, segment = start + offset, 0, 0
        if is_characteristic := leaf.kind.endswith("CHARACTERISTIC"):
            if self._parameters and self._parameters.has("ECU_CALIBRATION_OFFSET"):
                address += self._parameters.whole("ECU_CALIBRATION_OFFSET")
            address, extension, segment = self._mapped(address)
        if top.has("ECU_ADDRESS_EXTENSION"):
            extension = top.whole("ECU_ADDRESS_EXTENSION")
        if start == extension == 0:  # as a code generator leaves it, until the linker has run
            raise top.flaw("has the address 0; update the file from the ECU's build")
        if not (0 <= address < 2**32 and 0 <= extension < 2**8):
            raise top.flaw("has an address or an extension that XCP cannot reach")
        at_method, at_limits = _POSITIONS[leaf.kind]
        conversion = IDENTITY
        if (method := leaf.text(at_method)) != "NO_COMPU_METHOD":
            conversion = read_method(
                self._referred(leaf, method, ("COMPU_METHOD",)), self._referred
            )
        limits = leaf.number(at_limits), leaf.number(at_limits + 1)
        if limits[0] >= limits[1] and not is_characteristic:  # as tools write "no limits"
            limits = -math.inf, math.inf
        order = self._byte_order(leaf)
        variable = Variable(
            name,
            address,
            extension,
            code,
            order.startswith("MSB_FIRST"),
            conversion,
            limits,
            leaf.text("PHYS_UNIT") if leaf.has("PHYS_UNIT") else conversion.unit,
            has_swapped_words="MSW" in order,
            events=sampling_events(top),
            segment=segment,
        )
        variable = _with_bits(variable, leaf)
        return replace(variable, unwritable=_why_unwritable(variable, path))

    def _descend(self, top: Block, name: str, end: int) -> tuple[list[Block], int]:
        """The blocks from `top` to the number that `name[end:]` leads to, and that one's offset."""
        path, offset, rest = [top], 0, name[end:]
        while True:
            block, reached = path[-1], name.removesuffix(rest)
            if block.has("ADDRESS_TYPE") and block.text("ADDRESS_TYPE") != "DIRECT":
                raise block.flaw("is a pointer, which lexci does not follow")
            inner = None
            if block.kind in ("INSTANCE", "STRUCTURE_COMPONENT"):
                inner = self._referred(block, block.text(2 if block is top else 1), _TYPES)
            count, index = _count(block), re.match(r"\[([0-9]{1,9})\]", rest)
            if count > 1 or (index and not inner):
                if not (index and int(index[1]) < count):
                    raise DataError(f"{reached} has the elements {reached}[0] to [{count - 1}]")
                each = self._length(inner) * _count(inner) if inner else self._length(block)
                offset += int(index[1]) * each
                rest, reached = rest[index.end() :], reached + index[0]
            if block.kind == "TYPEDEF_STRUCTURE":
                members = {f".{member.name}": member for member in block.all("STRUCTURE_COMPONENT")}
                fitting = [m for m in members if re.match(rf"{re.escape(m)}($|[.\[])", rest)]
                if not fitting:
                    advice = suggestion(name, (reached + member for member in members))
                    raise DataError(f"{reached} is a structure; {advice}")
                inner, rest = members[fitting[0]], rest.removeprefix(fitting[0])
                offset += inner.whole(2)
            if inner is None:
                if rest:
                    raise DataError(f"{reached} is a single number, and has no {rest}")
                return path, offset
            path.append(inner)

    def _length(self, block: Block) -> int:
        """Of one of its elements, in addresses."""
        if block.kind == "TYPEDEF_STRUCTURE":
            return block.whole(2)
        return struct.calcsize(f"<{self._code(block)}") // self.interface.granularity

    def _code(self, leaf: Block) -> str:
        if leaf.kind.endswith("MEASUREMENT"):
            datatype = leaf.text(2)
        else:
            if leaf.text(2) == "ASCII":
                raise leaf.flaw("is text, not a number")
            named = leaf.text(4 if leaf.kind == "CHARACTERISTIC" else 3)
            layout = self._referred(leaf, named, ("RECORD_LAYOUT",))
            if others := list(filter(_BESIDE_VALUES.fullmatch, layout.words[1:])):
                raise leaf.flaw(f"is stored with {others[0]}; lexci needs a layout of values alone")
            if layout.text("FNC_VALUES", 3) != "DIRECT":
                raise leaf.flaw("is a pointer, which lexci does not follow")
            datatype = layout.text("FNC_VALUES", 1)
        if datatype not in _CODES:
            raise leaf.flaw(f"has the unknown type {datatype:.40}")
        if struct.calcsize(f"<{_CODES[datatype]}") < self.interface.granularity:
            raise leaf.flaw(f"is a {datatype}, which is less than this ECU has at one address")
        return _CODES[datatype]

    def _byte_order(self, leaf: Block) -> str:
        for block in (leaf, *self._module.all("MOD_COMMON")):
            if block.has("BYTE_ORDER"):
                if (order := block.text("BYTE_ORDER")).startswith(("MSB_FIRST", "MSB_LAST")):
                    return order
                raise block.flaw(
                    f"has the BYTE_ORDER {order:.40}, which tools read in opposite ways; "
                    "write MSB_LAST for Intel's order, or MSB_FIRST for Motorola's"
                )
        return "MSB_FIRST" if self.interface.is_big_endian else "MSB_LAST"

    def _mapped(self, address: int) -> tuple[int, int, int]:
        """Where XCP finds an address of calibration memory: address, extension and segment."""
        for memory in self._parameters.all("MEMORY_SEGMENT") if self._parameters else ():
            for segment in (s for data in xcp_data(memory) for s in data.all("SEGMENT")):
                if 0 <= address - memory.whole(5) < memory.whole(6):
                    for mapping in segment.all("ADDRESS_MAPPING"):
                        if 0 <= address - mapping.whole(0) < mapping.whole(2):
                            address += mapping.whole(1) - mapping.whole(0)
                            break
                    return address, segment.whole(2), segment.whole(0)
        return address, 0, 0


def _count(block: Block) -> int:
    """Of its elements."""
    if block.has("MATRIX_DIM"):
        count, at = block.whole("MATRIX_DIM"), block.words.index("MATRIX_DIM") + 2
        while at < len(block.words) and parse_number(block.words[at]) is not None:
            count, at = count * max(block.whole(at), 1), at + 1  # tools fill up with 0 or 1
        return max(count, 1)
    for keyword in ("ARRAY_SIZE", "NUMBER"):
        if block.has(keyword):
            return block.whole(keyword)
    return math.prod(axis.whole(3) for axis in block.all("AXIS_DESCR"))


def _with_bits(variable: Variable, leaf: Block) -> Variable:
    if variable.is_float:  # whatever mask a tool has put there
        return variable
    every = (1 << 8 * variable.size) - 1
    mask = leaf.whole("BIT_MASK") if leaf.has("BIT_MASK") else every
    if mask and not mask & every:
        raise leaf.flaw("has a BIT_MASK outside its type")
    mask = mask & every or every
    shift = (mask & -mask).bit_length() - 1
    is_signed = variable.code.islower() and mask == every
    if operation := leaf.first("BIT_OPERATION"):
        right, left = (
            sum(operation.whole(at) for at in operation.after_each(f"{way}_SHIFT"))
            for way in ("RIGHT", "LEFT")
        )
        shift = right - left if right or left else shift
        is_signed |= "SIGN_EXTEND" in operation.words
    if not -64 < shift < mask.bit_length():
        raise leaf.flaw("has a shift that leaves none of its bits")
    return replace(
        variable,
        mask=0 if mask == every else mask,
        shift=shift,
        sign_bit=1 << mask.bit_length() - shift - 1 if is_signed else 0,
        error_mask=leaf.whole("ERROR_MASK") if leaf.has("ERROR_MASK") else 0,
    )


def _why_unwritable(variable: Variable, path: list[Block]) -> str:
    if path[-1].kind.endswith("MEASUREMENT"):
        return "is a measurement, and lexci writes only characteristics"
    for keyword in ("READ_ONLY", "DEPENDENT_CHARACTERISTIC", *_NOT_CALIBRATED):
        if any(block.has(keyword) for block in path):
            return f"is marked {keyword} in the A2L file"
    if variable.conversion.to_raw is None:
        return "has a conversion with no way back from a physical value to a raw one"
    span = variable.mask >> max(variable.shift, 0)
    if span & span + 1 or path[-1].has("BIT_OPERATION"):
        return "has a BIT_MASK with gaps, or a BIT_OPERATION, so not every value fits into it"
    return ""
