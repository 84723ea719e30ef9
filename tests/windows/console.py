"""Does to a process's console what a user does: console.py PID ctrl-c|ctrl-break|close|read

Windows sends each of these to every process on the console. After a close it ends each one whose
handlers have returned, and the rest after 5 s. Wine has no window here, so this plays that part.
"""

import ctypes
import os
import sys
from ctypes.wintypes import DWORD, HANDLE, LPVOID

EVENTS = {"ctrl-c": 0, "ctrl-break": 1, "close": 2}
ALL_ACCESS, STATUS_CONTROL_C_EXIT = 0x1FFFFF, 0xC000013A

kernel = ctypes.windll.kernel32
kernel.OpenProcess.restype = kernel.CreateRemoteThread.restype = HANDLE
kernel.CreateFileW.restype = HANDLE


def attached():
    ids = (DWORD * 64)()
    return [pid for pid in ids[: kernel.GetConsoleProcessList(ids, 64)] if pid != os.getpid()]


def screen():
    output = HANDLE(kernel.CreateFileW("CONOUT$", DWORD(0xC0000000), 3, None, 3, 0, None))
    text = ctypes.create_unicode_buffer(4000)
    kernel.ReadConsoleOutputCharacterW(output, text, 3999, 0, ctypes.byref(DWORD()))
    return text.value


def send(event, pids):
    routine = ctypes.cast(kernel.CtrlRoutine, LPVOID)
    for pid in pids:  # the newest first, as Windows does it
        process = HANDLE(kernel.OpenProcess(ALL_ACCESS, False, pid))
        thread = HANDLE(kernel.CreateRemoteThread(process, None, 0, routine, event, 0, None))
        if event == EVENTS["close"]:
            kernel.WaitForSingleObject(thread, 5000)
            kernel.TerminateProcess(process, DWORD(STATUS_CONTROL_C_EXIT))


if __name__ == "__main__":
    import psutil

    kernel.FreeConsole()
    assert kernel.AttachConsole(int(sys.argv[1]))
    if sys.argv[2] == "read":
        print(screen())
    else:
        pids = sorted(attached(), key=lambda pid: -psutil.Process(pid).create_time())
        kernel.FreeConsole()
        assert pids
        send(EVENTS[sys.argv[2]], pids)
