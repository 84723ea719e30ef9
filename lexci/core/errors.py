"""Errors whose message is meant for the user, each with the exit status it leads to."""

import os
from pathlib import Path

from lexci.core.text import printable

INTERRUPTED = 130  # the exit status after a signal

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


class LexciError(Exception):
    """Something failed, and the message says what and why."""

    exit_status = 1


class UsageError(LexciError):
    """The command line, the config or the target is wrong; nothing was started."""

    exit_status = 2


class DataError(LexciError, ValueError):
    """A message, file or array is malformed or does not fit the spec."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))  # it may quote names from the data


def why_unbound(error: OSError) -> str:
    """Without the address, which socket.create_server appends."""
    return (error.strerror or "").partition(" (while")[0].lower()


def describe(error: BaseException) -> str:
    """One line for an exception, with the place where foreign code raised it."""
    text = printable(" ".join(str(error).split()))
    if isinstance(error, LexciError):
        return text
    text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    trace = error.__traceback__
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    if trace is None or trace.tb_frame.f_code.co_filename.startswith(("<", _PACKAGE)):
        return text
    return f"{text} ({printable(trace.tb_frame.f_code.co_filename)}:{trace.tb_lineno})"
