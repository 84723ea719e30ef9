"""The physical values of an MDF channel, and which of them are measurements."""

import re
from collections import Counter
from typing import Any

import numpy as np

from lexci.core.arrays import Array
from lexci.core.decoding import decode

_ALL_INVALID = 1  # among the flags of an MDF 4 channel

# For a value's name in lower case, with spaces for anything but letters.
_ABSENT = re.compile(
    r"\b(s ?n ?a|n ?a|snv|(not|un) ?avail\w*|invalid|not ?valid|no ?(signal|data|value)"
    r"|nicht ?verf\w*|ung(ü|ue)ltig)\b"
)
_FAULTY = re.compile(r"\b(err|fault|fail|init|unknown|undef|reserved|fehler|defe[ck]t)")


class ChannelReader:
    """`invalid` counts what has been read that is no measurement, by its name."""

    def __init__(self, mdf: Any, group: int, index: int) -> None:
        self._mdf, self._place = mdf, (group, index)
        self.name = str(mdf.groups[group].channels[index].name)
        self.count = int(mdf.groups[group].channel_group.cycles_nr)
        flags = getattr(mdf.groups[group].channels[index], "flags", 0)
        self._all_invalid = bool(flags & _ALL_INVALID)
        self._is_mdf3 = mdf.version < "4"
        self._naming = (11, 12) if self._is_mdf3 else (7, 8)  # conversions to text, by type
        self.unit = str(mdf.get_channel_unit(group=group, index=index))
        self.invalid: Counter[str] = Counter()

    def read(self, start: int, count: int) -> tuple[Array, Array, Array]:
        """Times, values and validity of some records. Named values stay numbers."""
        signal = self._mdf.get(
            None,
            *self._place,
            raw=True,
            ignore_invalidation_bits=True,  # so that they come along
            record_offset=start,
            record_count=count,
        )
        values = raw = np.array(signal.samples)
        valid = np.full(len(raw), not self._all_invalid)
        if signal.invalidation_bits is not None:
            valid &= ~np.asarray(signal.invalidation_bits, bool)
        self.invalid["marked as invalid"] += np.sum(~valid)
        times, conversion = np.array(signal.timestamps, np.float64), signal.conversion
        if conversion is None:
            return times, values, valid
        values = np.array(conversion.convert(raw, ignore_value2text_conversions=True))
        are_numbers = raw.ndim == 1 and raw.dtype.kind in "iuf"
        if conversion.conversion_type not in self._naming or not are_numbers:
            return times, values, valid
        default = conversion.referenced_blocks.get("default_addr")
        if self._is_mdf3 and b"{X}" in (default or b""):  # its way to scale unnamed values
            values = np.array(conversion.convert(raw))
            values = values if values.dtype.kind == "f" else np.full(raw.shape, np.nan)
            codes = {"with a name": raw[np.isnan(values)]}
        else:
            codes = self._codes(conversion, raw[valid])
        for name, found in codes.items():
            coded = valid & np.isin(raw, found)
            self.invalid[name] += np.sum(coded)
            valid &= ~coded
        return times, values, valid

    def _codes(self, conversion: Any, raw: Array) -> dict[str, Array]:
        """The raw values that stand for no value, by their names."""
        if not len(raw):
            return {}
        raw = np.unique(raw)
        meanings = np.array(conversion.convert(raw, as_object=True), object)
        named = np.array([isinstance(meaning, bytes) for meaning in meanings])
        raw, meanings = raw[named], meanings[named]
        # A name hides the scale of the other values, so its number is in no physical unit.
        unscaled, is_quantity = np.zeros(len(raw), bool), self.unit.strip() not in ("", "-")
        for scale in (
            entry for entry in conversion.referenced_blocks.values() if hasattr(entry, "convert")
        ):
            unscaled |= scale.convert(raw, ignore_value2text_conversions=True) != raw
        codes = {}
        for meaning in set(meanings):
            name = decode(meaning).strip("\0 ")
            words = re.sub(r"[\W\d_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower()
            is_code = unscaled.copy()
            if is_quantity:
                is_code |= bool(_ABSENT.search(words) or _FAULTY.search(words))
            elif _ABSENT.search(words):  # a state may be a fault, and a flag may mean "invalid"
                is_code |= (raw != 0) & (raw != 1)
            elif _FAULTY.search(words):  # buses keep their highest values for such codes
                is_code |= np.abs(raw.astype(float)) > 250
            codes[f'"{name}"'] = raw[is_code & (meanings == meaning)]
        return codes
