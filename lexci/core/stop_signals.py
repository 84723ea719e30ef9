"""What asks a process to stop: SIGINT, SIGTERM, SIGHUP, Ctrl-Break and a closed console."""

import ctypes
import functools
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
STOP_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


def _handle(handler: Callable[[], None]) -> dict[signal.Signals, Any]:
    """Return the handlers that were replaced. Under nohup, SIGHUP stays ignored."""
    if sys.platform == "win32":
        _hear_the_console_close()
    return {
        number: signal.signal(number, lambda *_: handler())
        for number in STOP_SIGNALS
        if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN
    }


@contextmanager
def on_stop_signals(handler: Callable[[], None]) -> Iterator[None]:
    """Only the main thread can catch signals."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    before = _handle(handler) if in_main_thread else {}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


@contextmanager
def stop_signals_held() -> Iterator[None]:
    """Keep them from this thread's system calls. Windows never interrupts those."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def stop_signals_held_for_children() -> Iterator[None]:
    """A process that is started meanwhile is not ended by Ctrl-C before it has its handlers."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, True)
        try:
            yield
        finally:
            ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
    else:
        from multiprocessing import resource_tracker

        # Starting the tracker, which spawning does if there is none, would lift the hold.
        with stop_signals_held():
            resource_tracker.ensure_running()
        with stop_signals_held():
            yield


def release_stop_signals(handler: Callable[[], None]) -> None:
    """In such a process: from now on they call `handler`."""
    _handle(handler)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_SETMASK, ())


if sys.platform == "win32":
    _CTRL_CLOSE_EVENT = 2  # those after it are a log-off and a shutdown

    @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_ulong)
    def _on_console_event(event: int) -> bool:
        if event >= _CTRL_CLOSE_EVENT and callable(signal.getsignal(signal.SIGBREAK)):
            signal.raise_signal(signal.SIGBREAK)
            time.sleep(3600)  # Windows ends the process when this returns, or after about 5 s
        return False

    @functools.cache
    def _hear_the_console_close() -> None:
        """Once and for good: taking the handler back would wait for it to return."""
        signal.signal(signal.SIGBREAK, signal.signal(signal.SIGBREAK, signal.SIG_IGN))
        # The last to be added is asked first, and the line above has added the C runtime's.
        ctypes.windll.kernel32.SetConsoleCtrlHandler(_on_console_event, True)
