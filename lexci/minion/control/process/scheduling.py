"""Asks Linux to wake this thread on time, in ways that need no privilege."""

import ctypes
import os
import platform
import struct
import sys

_PR_SET_TIMERSLACK = 29
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # which glibc wraps only since 2.41
_SLICE_NANOSECONDS = 100_000  # the shortest that the kernel grants


def ask_for_prompt_wakeups() -> None:
    """Threads started later inherit it. Where it cannot be had, ticks are just less punctual."""
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_TIMERSLACK, *map(ctypes.c_ulong, (1, 0, 0, 0)))  # sleeps get 50 µs otherwise
    number = _SCHED_SETATTR.get(platform.machine()) if sys.maxsize > 2**32 else None
    if number and os.sched_getscheduler(0) == os.SCHED_OTHER:
        # From Linux 6.12 on, a thread with a shorter time slice preempts others when it wakes.
        fields = (48, os.SCHED_OTHER, 0, os.nice(0), 0, _SLICE_NANOSECONDS, 0, 0)
        libc.syscall(ctypes.c_long(number), 0, struct.pack("IIQiIQQQ", *fields), 0)
