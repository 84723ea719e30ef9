"""The Modbus driver: it reads and writes the blocks of a register map."""

from collections.abc import Callable, Sequence

from pymodbus.pdu import ModbusPDU, bit_message, register_message

from lexci.config.modbus import BIT_TABLES
from lexci.core.errors import DataError
from lexci.targets.signals.modbus.blocks import Block
from lexci.targets.signals.modbus.line import ILLEGAL_FUNCTION, Line, RefusalError
from lexci.targets.signals.modbus.register_map import RegisterMap
from lexci.targets.signals.quantity import Settings

_READ_REQUESTS: dict[str, Callable[..., ModbusPDU]] = {
    "holding": register_message.ReadHoldingRegistersRequest,
    "input": register_message.ReadInputRegistersRequest,
    "coil": bit_message.ReadCoilsRequest,
    "discrete": bit_message.ReadDiscreteInputsRequest,
}
_ALL_BITS = 0xFFFF


class Client:
    def __init__(self, register_map: RegisterMap) -> None:
        self._map, self._section = register_map, register_map.section
        self._without_mask_write: set[int] = set()  # device ids
        self._line = Line(self._section)

    def read(self) -> dict[str, float]:
        values: dict[str, float] = {}
        for block in self._map.reads:
            values |= block.decode(self._read(block))
        return values

    def probe(self, name: str) -> float:
        block = Block([self._map.points[name]])
        return block.decode(self._read(block))[name]

    def write(self, values: Settings) -> None:
        if self._map.phases.is_safe(values):
            self._write_all_that_can_be(values)
        else:
            for block in self._map.writes:
                self._write(block, values)

    def close(self) -> None:
        self._line.close()

    def _write_all_that_can_be(self, values: Settings) -> None:
        """One refused register or one silent device must not keep the others from being safe."""
        errors: list[DataError] = []
        silent, blocks = set(), list(self._map.writes)
        while blocks:
            if (block := blocks.pop(0)).device_id in silent:
                continue
            try:
                self._write(block, values)
            except RefusalError as error:
                errors.append(error)
                if len(block.points) > 1:
                    blocks[:0] = [Block([point]) for point in block.points]
            except DataError as error:
                errors.append(error)
                silent.add(block.device_id)
        if errors:
            raise errors[0]

    def _read(self, block: Block) -> Sequence[int]:
        request = _READ_REQUESTS[block.table](
            address=block.start, count=block.count, dev_id=block.device_id
        )
        answer = self._line.ask(request, "read", block)
        is_bits = block.table in BIT_TABLES  # they come in whole bytes
        words = answer.bits if is_bits else answer.registers
        if len(words) != block.count + is_bits * (-block.count % 8):
            raise self._line.mismatch("read", block)
        return words

    def _write(self, block: Block, values: Settings) -> None:
        words = block.encode(values)
        if not block.mask:
            self._write_words(block, words)
        elif not self._write_masked(block, words[0]):
            self._write_words(block, [self._read(block)[0] & ~block.mask | words[0]])

    def _write_masked(self, block: Block, word: int) -> bool:
        """Leaves the register's other bits to the device. False if it lacks that function."""
        if block.device_id in self._without_mask_write or self._section.writes != "auto":
            return False
        request = register_message.MaskWriteRegisterRequest(
            block.start, _ALL_BITS ^ block.mask, word, dev_id=block.device_id
        )
        try:
            answer = self._line.ask(request, "write", block)
        except RefusalError as error:
            if error.code != ILLEGAL_FUNCTION:
                raise
            self._without_mask_write.add(block.device_id)
            return False
        if answer.address != block.start:
            raise self._line.mismatch("write", block)
        return True

    def _write_words(self, block: Block, words: list[int]) -> None:
        is_single = block.count == 1 and self._section.writes != "multiple"
        request: ModbusPDU
        if block.table == "coil":
            coils = bit_message.WriteMultipleCoilsRequest
            request = (bit_message.WriteSingleCoilRequest if is_single else coils)(
                address=block.start, bits=list(map(bool, words)), dev_id=block.device_id
            )
        else:
            registers = register_message.WriteMultipleRegistersRequest
            request = (register_message.WriteSingleRegisterRequest if is_single else registers)(
                address=block.start, registers=words, dev_id=block.device_id
            )
        answer = self._line.ask(request, "write", block)
        if answer.address != block.start or not (is_single or answer.count == block.count):
            raise self._line.mismatch("write", block)
