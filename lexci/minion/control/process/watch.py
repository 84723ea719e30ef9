"""What supervisors see of a control process. It lies in shared memory, which no hang can block."""

import ctypes
import time
from typing import Literal, get_args

Call = Literal[
    "opening the target",
    "reset",
    "step",
    "run_episode",
    "compute_reward",
    "safe_state",
    "close",
    "the idle control process",
]
CALLS: tuple[Call, ...] = get_args(Call)

NOT_SAFE = "NO SAFE STATE WAS REACHED"
MADE_SAFE = "it was opened afresh and put in its safe state"


class Watch(ctypes.Structure):
    _fields_ = (
        ("deadline", ctypes.c_double),  # on the monotonic clock
        ("call", ctypes.c_int),  # an index of CALLS
        ("pid", ctypes.c_int64),  # 0 until the process is started
        ("unsafe", ctypes.c_bool),  # it has hardware open, or has failed to make that safe
        ("closed", ctypes.c_bool),  # it is done with the target
        ("hung", ctypes.c_bool),
    )

    def expect(self, call: Call, seconds: float) -> None:
        """Unless this is called again within `seconds`, the call counts as hung."""
        self.deadline = time.monotonic() + seconds
        self.call = CALLS.index(call)

    def find_hang(self) -> bool:
        """Whether the process, which must be alive, has missed its deadline."""
        if self._is_late():
            time.sleep(0.05)  # for a second look: both may just have woken from one suspension
            self.hung |= self._is_late()
        return bool(self.hung)

    def _is_late(self) -> bool:
        return bool(time.monotonic() > self.deadline and not self.closed)

    @property
    def hang(self) -> str:
        """The missed deadline, in words."""
        call = CALLS[self.call]
        key = "step_timeout_seconds" if call == "step" else "reset_timeout_seconds"
        return f"{call} hung for longer than safety.{key} allows"
