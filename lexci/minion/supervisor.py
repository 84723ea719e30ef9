"""Starts the control side, and decides which faults are final."""

import queue
import threading
from collections.abc import Callable
from dataclasses import replace

from lexci.config.schema import Config
from lexci.core.errors import LexciError
from lexci.minion.control.loop import run_control
from lexci.minion.control.messages import Closed, Command, Event, Fault, Halt, Opened, Recorded
from lexci.minion.control.port import Port
from lexci.minion.control.process.backup import SpoolAddress
from lexci.minion.control.ring import Ring
from lexci.minion.latch import HOW_TO_CLEAR, Device
from lexci.minion.monitor import Commands, ProcessMonitor, shared_ring


class Supervisor:
    """Hardware and real-time targets get a process, which can be killed; others a thread.

    `post` gets the control side's events, from another thread. Each start ends in one Closed, with
    at most one Fault just before it. After a fatal Fault there is no further start.
    """

    def __init__(self, config: Config, hardware: bool, post: Callable[[Event], None]) -> None:
        self._config = config
        self._device = Device(config) if hardware else None
        self._post = post
        self.isolated = hardware or config.realtime.period is not None
        self.ring = shared_ring() if self.isolated else Ring()
        self._fault: Fault | None = None
        self._faults_in_a_row = 0
        self._ever_opened = False
        self._watch: threading.Thread | None = None
        self._spool: SpoolAddress | None = None
        self._commands: Commands = queue.SimpleQueue()
        self._monitor: ProcessMonitor | None = None
        self.send: Callable[[Command], None] = lambda _: None

    def start(self) -> None:
        if self._device:
            self._device.require_unlatched()
        self._fault = None
        if self.isolated:
            commands = self._commands = queue.SimpleQueue()
            if self._spool:
                commands.put(self._spool)
            self.send = commands.put
            self._watch = threading.Thread(target=self._supervise, args=(commands,), daemon=True)
            self._watch.start()
        else:
            port = Port(self._relay, ring=self.ring)
            self.send = port.deliver
            arguments = (self._config, False, port)
            threading.Thread(target=run_control, args=arguments, daemon=True).start()

    def latch(self) -> str:
        """Why the bench is latched and what to do, or nothing. It reads the disk."""
        try:
            if self._device:
                self._device.require_unlatched()
        except LexciError as error:
            return str(error)
        except OSError:
            pass
        return ""

    def back_up_to(self, spool: SpoolAddress) -> None:
        """If this process dies, a control process spools the uploads that are not confirmed."""
        self._spool = spool
        self._commands.put(spool)

    def confirm(self, count: int) -> None:
        """So many of the uploads since the last start are on disk."""
        if self._monitor:
            self._monitor.confirm(count)

    def close(self) -> None:
        """End the control side. A process is watched to its end, through any hang and rescue."""
        self.send(Halt(close=True))
        if self._watch is not None:
            self._watch.join()

    def _relay(self, event: Event) -> None:
        if isinstance(event, Fault):
            self._note(event)
        elif not isinstance(event, Closed):
            self._ever_opened |= isinstance(event, Opened)
            if isinstance(event, Recorded) and event.upload.completes_job:
                episode = event.upload.episode
                # Not after a mere fragment: the same fault may end each episode further on.
                if episode.terminated or episode.truncated:
                    self._faults_in_a_row = 0
            self._post(event)
        elif not self.isolated:
            self._conclude()

    def _note(self, fault: Fault) -> None:
        if earlier := self._fault:
            message = f"{earlier.message}; then {fault.message}"
            fault = Fault(message, earlier.fatal or fault.fatal, earlier.usage and not fault.fatal)
        self._fault = fault
        if fault.fatal:
            self._latch(fault.message)  # at once: this process may not live to conclude

    def _conclude(self) -> None:
        if fault := self._fault:
            self._faults_in_a_row += 1
            if not self._ever_opened and not fault.fatal:
                self._post(replace(fault, fatal=True))  # nothing has moved, so nothing latches
            elif fault.fatal or self._faults_in_a_row >= self._config.safety.max_faults:
                count = "" if fault.fatal else f" ({self._faults_in_a_row} faults in a row)"
                self._post(Fault(fault.message + count + self._latch(fault.message + count), True))
            else:
                self._post(Fault(fault.message))
        self._post(Closed())

    def _latch(self, reason: str) -> str:
        """Latch hardware, and return what to tell the user."""
        if self._device is None:
            return ""
        try:
            self._device.latch(reason)
        except OSError as error:
            return f". The latch could not be written ({error.strerror}); check the bench"
        return f". The bench is latched; {HOW_TO_CLEAR}"

    def _supervise(self, commands: Commands) -> None:
        try:
            self._monitor = ProcessMonitor(self._config, self._device, self._note, self.ring)
            self._monitor.run(self._relay, commands)
        except OSError as error:
            self._note(Fault(f"the control process could not be started: {error}", fatal=True))
        finally:
            self._conclude()
