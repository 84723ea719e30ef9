"""Writes MAT files with the C library libmatio, which shares no code with lexci's reader."""

import ctypes
import ctypes.util
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p

import numpy as np

from tests.programs import skip_without

_VERSIONS = {"6": 0x0100, "7": 0x0100, "7.3": 0x0200}
_KINDS = {"f8": (6, 9), "f4": (7, 7), "u1": (9, 2), "i2": (10, 3), "i4": (12, 5)}  # class, type
_CELL, _CHAR, _UTF16, _LOGICAL = (1, 21), 4, 17, 0x200
_SIGNATURES = {
    "Mat_CreateVer": (c_char_p, c_char_p, c_int),
    "Mat_VarCreate": (c_char_p, c_int, c_int, c_int, c_void_p, c_void_p, c_int),
    "Mat_VarCreateStruct": (c_char_p, c_int, c_void_p, c_void_p, c_uint),
    "Mat_VarSetStructFieldByName": (c_void_p, c_char_p, c_size_t, c_void_p),
    "Mat_VarSetCell": (c_void_p, c_int, c_void_p),
    "Mat_VarWrite": (c_void_p, c_void_p, c_int),
    "Mat_Close": (c_void_p,),
}


def save(path, version, **variables):
    """A dict is a struct, a list of dicts a struct array, and a tuple a cell array."""
    found = ctypes.util.find_library("matio")
    skip_without([] if found else ["libmatio"])
    lib = ctypes.CDLL(found)
    for function, arguments in _SIGNATURES.items():
        getattr(lib, function).argtypes, getattr(lib, function).restype = arguments, c_void_p
    file = lib.Mat_CreateVer(bytes(path), None, _VERSIONS[version])
    for name, value in variables.items():
        lib.Mat_VarWrite(file, _variable(lib, value, name.encode()), version != "6")
    lib.Mat_Close(file)
    return path


def _variable(lib, value, name=None):
    def sizes(*shape):
        return len(shape), (c_size_t * len(shape))(*shape)

    if isinstance(value, dict | list):
        elements = [value] if isinstance(value, dict) else value
        fields = (c_char_p * len(elements[0]))(*map(str.encode, elements[0]))
        struct = lib.Mat_VarCreateStruct(name, *sizes(1, len(elements)), fields, len(fields))
        for index, element in enumerate(elements):
            for field, item in element.items():
                lib.Mat_VarSetStructFieldByName(struct, field.encode(), index, _variable(lib, item))
        return struct
    if isinstance(value, tuple):
        cells = lib.Mat_VarCreate(name, *_CELL, *sizes(len(value), 1), None, 0)
        for index, item in enumerate(value):
            lib.Mat_VarSetCell(cells, index, _variable(lib, item))
        return cells
    if isinstance(value, str):
        shape = sizes(int(bool(value)), len(value))
        return lib.Mat_VarCreate(name, _CHAR, _UTF16, *shape, value.encode("utf-16-le"), 0)
    array = np.asarray(value, getattr(value, "dtype", float))
    array = array.reshape(-1, 1) if array.ndim < 2 else array
    kind = _KINDS[array.dtype.str[1:].replace("b1", "u1")]
    flags = _LOGICAL * (array.dtype == bool)
    return lib.Mat_VarCreate(name, *kind, *sizes(*array.shape), array.tobytes("F"), flags)
