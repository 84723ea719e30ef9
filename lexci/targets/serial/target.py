"""An on-device target: firmware at the end of a serial line. docs/firmware.md has its requests."""

import logging
import math
import secrets
import struct
import time
import zlib
from collections.abc import Callable, Mapping
from dataclasses import fields
from enum import IntEnum
from functools import partial

import numpy as np
from gymnasium.spaces import Box, Discrete
from serial.tools.list_ports import comports

from lexci.config.bench import Serial
from lexci.config.plants import PlantKind
from lexci.config.schema import Config
from lexci.core.arrays import Array, to_float32
from lexci.core.errors import LexciError
from lexci.core.job import ExportRequest, Parameter
from lexci.core.on_device import EpisodeRequest, Limits, Recording
from lexci.core.text import printable, suggestion
from lexci.targets.serial.line import CHUNK_BYTES, NoAnswerError, SerialLine

log = logging.getLogger(__name__)

_VERSION = 1
_DESCRIPTION = struct.Struct("<7I")
_PROGRESS = struct.Struct("<3I")
_NOISES = {"none": 0, "gaussian": 1, "ornstein_uhlenbeck": 2, "policy": 3, "held": 5}
_DISCRETE, _RECURRENT, _TRACKING = 1, 2, 4  # the switches that the firmware was built with
_POLL_SECONDS = 0.005


class _Request(IntEnum):
    DESCRIBE = 1
    LIMITS = 2
    WRITE = 3
    LOAD = 4
    START = 5
    FETCH = 6
    STOP = 7
    REFERENCES = 8


_REFUSALS = {  # by lexci_status
    1: "the policy's blob is malformed",
    2: "the policy's blob is damaged",
    3: "its firmware is too old for that",
    4: "the policy has other numbers of observations or actions",
    5: "the policy is too wide for its working memory; narrow its layers",
    6: "an episode is running",
    7: "it has lost its policy or its limits, as after a restart",
    8: "a value is out of range",
}

_RUNNING, _TIME_LIMIT, _TERMINATED, _TRIPPED, _STOPPED = range(5)
_FAULTS = {
    _STOPPED: "something else has stopped the episode",
    5: "the device heard nothing for target.serial.watchdog_seconds and took its safe action",
    6: "the device's loop hung; its watchdog took the safe action and restarted it",
    7: "the device's processor faulted; it took the safe action and restarted",
    8: "a tick of the device's loop took longer than its period",
    9: "the device found an observation, a reward or an action that is not finite",
}


def find(config: Config) -> Callable[[], "SerialDevice"]:
    if config.target.export is not None:
        raise config.error("target.export", "has no effect with target.serial; remove it")
    return partial(SerialDevice, config)


class SerialDevice:
    """The device says what it is: its signals, its period, and how much it can hold."""

    def __init__(self, config: Config) -> None:
        assert config.target.serial is not None
        self._settings: Serial = config.target.serial
        self._patience = config.safety.reset_timeout_seconds
        self._line = SerialLine(self._settings)
        self._may_be_running = True  # an earlier process's episode
        try:
            self._describe(config.target.max_episode_steps)
            if config.task.track or config.realtime.action_history:
                self._require_tracking("run a tracking policy")
            if "held" in (config.exploration.kind, config.exploration.warmup):
                self._require_tracking("make held noise")
        except BaseException:
            self.close()
            raise

    def set_limits(self, limits: Limits) -> Limits:
        names = [field.name for field in fields(Limits)]
        sent = [to_float32(getattr(limits, n), 1 if n.endswith("low") else -1) for n in names]
        answer = self._ask(_Request.LIMITS, _words(np.concatenate(sent)))
        held = np.split(_floats(answer), np.cumsum([len(values) for values in sent[:-1]]))
        return Limits(**dict(zip(names, held, strict=True)))

    def run_episode(self, request: EpisodeRequest) -> Recording:
        """Steps are fetched as they come, and the rest once a broken line is back."""
        assert request.export is not None
        # Well short of the time after which the supervisor would take a wait for a hang.
        seconds = request.max_steps * self.dt + self._patience / 2 - self._line.patience
        give_up = time.monotonic() + seconds
        identity = 1 + secrets.randbelow(2**32 - 1)
        references = b"" if request.references is None else _words(request.references)
        start = self._start(identity, request, references)
        received = bytearray()
        recording = partial(self._recording, received, _remembers(request))
        if not self._load(request.export, request.should_stop):
            return recording()
        head = struct.pack("<I", len(references) // 4)
        if not self._write(_Request.REFERENCES, head, references, request.should_stop):
            return recording()
        self._may_be_running = True
        broken = ""
        try:
            try:
                self._ask(_Request.START, start)
                ending = self._follow(identity, received, request.should_stop)
            except NoAnswerError as error:
                broken = str(error)
                self._stop_once_back(error, give_up, request.should_stop)
                ending = self._follow(identity, received, request.should_stop)
        except LexciError as error:
            return recording(fault=broken or str(error))
        self._may_be_running = False
        if ending < _STOPPED or (ending == _STOPPED and request.should_stop()):
            return recording(terminated=ending == _TERMINATED)
        if broken and ending == _STOPPED:
            return recording(fault=broken)
        problem = _FAULTS.get(ending, f"the episode has the unknown ending {ending}")
        fault = f"{broken}; then {problem}" if broken else str(self._error(problem))
        return recording(fault=fault)

    def safe_state(self) -> None:
        """A device that cannot be reached takes its safe action by itself; this waits for that."""
        try:
            self._ask(_Request.STOP)
        except NoAnswerError as error:
            if self._may_be_running:
                log.warning("%s; the safe state is left to the device's watchdog", error)
                time.sleep(self._settings.watchdog_seconds + 2 * self.dt)
        self._may_be_running = False

    def close(self) -> None:
        self._line.close()

    def _ask(self, kind: _Request, payload: bytes = b"") -> bytes:
        status, answer = self._line.ask(kind, payload)
        if status:
            reason = _REFUSALS.get(status, f"status {status}")
            raise self._error(f"the device refuses {kind.name}: {reason}")
        return answer

    def _error(self, problem: str) -> LexciError:
        return LexciError(f"{self._line.name}: {problem}")

    def _require_tracking(self, purpose: str) -> None:
        if not self._tracks:
            raise self._error(
                f"the firmware cannot {purpose}; build this lexci's, with LEXCI_TRACKING=1"
            )

    def _describe(self, max_episode_steps: int | None) -> None:
        try:
            answer = self._ask(_Request.DESCRIBE)
        except NoAnswerError as error:
            ports = ", ".join(sorted(port.device for port in comports())[:10]) or "none"
            advice = f"check its port, baudrate and firmware (serial ports here: {ports})"
            raise LexciError(f"{error}; {advice}") from None
        *head, switches = _DESCRIPTION.unpack_from(answer.ljust(_DESCRIPTION.size, b"\0"))
        version, microseconds, self._observations, self._actions, max_bytes, max_steps = head
        if version != _VERSION:
            raise self._error(f"the firmware speaks version {version}, and this lexci {_VERSION}")
        sizes = np.cumsum([self._observations] * 2 + [self._actions] * 2)
        end = _DESCRIPTION.size + 4 * int(sizes[-1])
        if not all(head) or len(answer) < end:
            raise self._error("the device's description of itself is malformed")
        if (max_episode_steps or 0) > max_steps:
            raise self._error(f"it records up to {max_steps} steps; lower target.max_episode_steps")
        bounds = np.split(_floats(answer[_DESCRIPTION.size : end]), sizes[:-1])
        self.observation_space = Box(bounds[0], bounds[1])
        self.action_space = (self._choices if switches & _DISCRETE else Box)(bounds[2], bounds[3])
        self._tracks = bool(switches & _TRACKING)
        self.dt = microseconds / 1e6
        self.export_request = ExportRequest(
            "blob", max_bytes, without_recurrent=not switches & _RECURRENT
        )
        names = printable(answer[end:].rstrip(b"\0").decode(errors="replace"))
        self._parameters = [name.strip() for name in names.split(",")] if names else []

    def _choices(self, low: Array, high: Array) -> "Discrete[np.int64]":
        whole = all(float(bound).is_integer() and abs(bound) <= 2**24 for bound in (*low, *high))
        if len(low) != 1 or not whole or low[0] >= high[0]:
            raise self._error(
                "with LEXCI_DISCRETE the plant needs one action between two whole numbers, "
                f"not from {low} to {high}"
            )
        return Discrete(int(high[0] - low[0]) + 1, start=int(low[0]))

    def _start(self, identity: int, request: EpisodeRequest, references: bytes) -> bytes:
        assert request.export is not None
        noise, most = request.exploration, 2**32 - 1
        if noise.kind not in _NOISES:
            raise self._error(f"the firmware has no exploration of the kind {noise.kind}")
        more = b""
        if noise.kind == "held" or references:
            self._require_tracking("run a tracking policy" if references else "make held noise")
            ramp = noise.first_sigma, min(noise.ramp_steps, most)
            more = struct.pack("<f2I", *ramp, zlib.crc32(references))
        settings = struct.pack(
            f"<I4s3I2fIQ{len(self._parameters)}f",
            identity,
            request.export[-4:],
            request.max_steps,
            min(math.ceil(self._settings.watchdog_seconds / self.dt), most - 1),
            _NOISES[noise.kind],
            noise.sigma,
            noise.theta,
            min(noise.random_steps, most),
            request.seed % 2**64,
            *self._values(request.parameters),
        )
        return settings + more

    def _values(self, parameters: Mapping[str, Parameter]) -> list[Parameter]:
        for name, value in parameters.items():
            if name not in self._parameters:
                advice = suggestion(name, self._parameters)
                raise self._error(f"the device has no parameter {name}; {advice}")
            if isinstance(value, str | list) or abs(value) > float(np.finfo(np.float32).max):
                raise self._error(f"the parameter {name} must be one number that fits a float")
        return [parameters.get(name, math.nan) for name in self._parameters]

    def _load(self, blob: bytes, should_stop: Callable[[], bool]) -> bool:
        """Sends the blob unless the device has it already. False if told to stop meanwhile."""
        which = struct.pack("<I4s", len(blob) // 4, blob[-4:])
        if self._line.ask(_Request.LOAD, which)[0]:
            if not self._write(_Request.WRITE, b"", blob, should_stop):
                return False
            self._ask(_Request.LOAD, which)
        return not should_stop()

    def _write(
        self, kind: _Request, head: bytes, data: bytes, should_stop: Callable[[], bool]
    ) -> bool:
        """In chunks, each after `head` and its offset. False if told to stop meanwhile."""
        for at in range(0, len(data), CHUNK_BYTES):
            if should_stop():
                return False
            self._ask(kind, head + struct.pack("<I", at // 4) + data[at : at + CHUNK_BYTES])
        return True

    def _follow(self, identity: int, received: bytearray, should_stop: Callable[[], bool]) -> int:
        """Fetches the recording into `received`, and returns how the episode has ended."""
        deadline = time.monotonic() + self._patience
        while True:
            answer = self._ask(_Request.FETCH, struct.pack("<I", len(received) // 4))
            running, ending, count = _PROGRESS.unpack_from(answer.ljust(_PROGRESS.size, b"\0"))
            if running != identity:
                raise self._error("the device has restarted in the middle of an episode")
            values = answer[_PROGRESS.size :]
            received += values
            if ending != _RUNNING and len(received) >= 4 * count:
                return int(ending)
            if values:
                deadline = time.monotonic() + self._patience + self.dt
            elif time.monotonic() > deadline:
                raise self._error("the device has made no step in safety.reset_timeout_seconds")
            if ending == _RUNNING and should_stop():
                self._ask(_Request.STOP)
            elif len(received) >= 4 * count:
                time.sleep(_POLL_SECONDS)

    def _stop_once_back(
        self, error: NoAnswerError, give_up: float, should_stop: Callable[[], bool]
    ) -> None:
        """The device keeps its recording until the next episode, so it is worth waiting for."""
        if (seconds := give_up - time.monotonic()) > 0:
            log.warning("%s; waiting up to %.0f s for the steps that it holds", error, seconds)
        while time.monotonic() < give_up and not should_stop():
            try:
                self._ask(_Request.STOP)
            except NoAnswerError:
                time.sleep(self._settings.timeout_seconds)
            else:
                return
        raise error

    def _recording(
        self, received: bytearray, remembers: bool, fault: str = "", terminated: bool = False
    ) -> Recording:
        """Of the whole rows among the values; lexci.h has their layout."""
        values, size, actions = _floats(received), self._observations, self._actions
        width = size + 3 + (2 + remembers) * actions
        rows = values[size:][: len(values[size:]) // width * width].reshape(-1, width)
        rewards, likelihoods, interventions = rows[:, size : size + 3].T
        applied, proposed, *remembered = np.hsplit(rows[:, size + 3 :], 2 + remembers)
        return Recording(
            observations=[values[:size], *rows[:, :size]] if len(values) >= size else [],
            actions=applied,
            proposed_actions=proposed,
            remembered_actions=remembered[0] if remembers else None,
            rewards=rewards,
            interventions=interventions,
            log_likelihoods=None if np.isnan(likelihoods).all() else likelihoods,
            terminated=terminated,
            fault=fault,
        )


def _remembers(request: EpisodeRequest) -> bool:
    """Whether the recording has the actions that the policy remembers, apart from those applied."""
    return request.exploration.kind == "held" and "tracking" in request.policy.traits


def _words(values: Array) -> bytes:
    return values.astype("<f4").tobytes()


def _floats(data: bytes | bytearray) -> Array:
    return np.frombuffer(data, "<f4").astype(np.float32)


KIND = PlantKind(Serial, find)
