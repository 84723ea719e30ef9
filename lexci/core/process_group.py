"""A process and all that it starts, so that they can be killed together."""

import contextlib
import os
import signal
import sys

if sys.platform == "win32":
    import ctypes
    import secrets
    import weakref
    from ctypes.wintypes import HANDLE

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = HANDLE
    _TERMINATE, _SET_QUOTA = 0x0001, 0x0100
    _KILLED = 137  # the exit status, which a shell gives after SIGKILL

    class ProcessGroup:
        """A job object. A copy in another process opens the same one by its name."""

        def __init__(self, name: str | None = None) -> None:
            self._name = name or f"lexci-{secrets.token_hex(16)}"
            self._job = HANDLE(_kernel.CreateJobObjectW(None, self._name))
            if not self._job:
                raise ctypes.WinError(ctypes.get_last_error())
            weakref.finalize(self, _kernel.CloseHandle, self._job)

        def __reduce__(self) -> tuple[type, tuple[str]]:
            return ProcessGroup, (self._name,)

        def begin_with(self, leader: int) -> None:
            process = HANDLE(_kernel.OpenProcess(_SET_QUOTA | _TERMINATE, False, leader))
            _kernel.AssignProcessToJobObject(self._job, process)  # fails if it has ended already
            _kernel.CloseHandle(process)

        def kill(self, leader: int) -> None:
            _kernel.TerminateJobObject(self._job, _KILLED)
            # Windows may have refused to put it in the job, which is then empty.
            if process := HANDLE(_kernel.OpenProcess(_TERMINATE, False, leader)):
                _kernel.TerminateProcess(process, _KILLED)
                _kernel.CloseHandle(process)

else:

    class ProcessGroup:
        """The system keeps it, under the id of a leader that has begun a session of its own."""

        def begin_with(self, leader: int) -> None:
            if leader == os.getpid():
                os.setsid()

        def kill(self, leader: int) -> None:
            with contextlib.suppress(OSError):
                os.killpg(leader, signal.SIGKILL)
