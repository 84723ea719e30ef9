"""The CAN target on python-can's virtual bus. Frames are packed by hand here."""

import re
import struct
import sys
import threading
import time
import uuid
from contextlib import ExitStack

import can
import numpy as np
import pytest

from lexci.config.loader import load_config
from lexci.core.errors import LexciError, UsageError
from lexci.targets.describing import describe_target
from lexci.targets.opening import find_target, is_hardware
from tests.minion.fakes import Rig, make_job
from tests.processes import wait_until

DBC = """VERSION ""
NS_ :
BS_:
BU_: Pc Ecu
BO_ 256 Command: 6 Pc
 SG_ Torque : 7|16@0- (0.5,0) [-100|100] "N·m" Ecu
 SG_ Mode : 16|8@1+ (1,0) [0|3] "" Ecu
 SG_ Spare : 24|8@1+ (2,-10) [0|0] "" Ecu
 SG_ Alive : 32|2@1+ (1,0) [0|2] "" Ecu
 SG_ Sum : 40|8@1+ (1,0) [0|255] "" Ecu
BO_ 2147484160 Setup: 12 Pc
 SG_ Page M : 0|8@1+ (1,0) [0|255] "" Ecu
 SG_ Load m1 : 8|8@1+ (1,0) [0|200] "%" Ecu
 SG_ Fan m2 : 88|8@1+ (1,0) [0|200] "%" Ecu
 SG_ Unused m3 : 8|8@1+ (1,0) [0|200] "" Ecu
BO_ 512 Motion: 3 Ecu
 SG_ Speed : 0|16@1+ (0.25,-1000) [-1000|5000] "rpm" Pc
 SG_ State : 16|8@1+ (1,0) [0|0] "" Pc
BO_ 2147484416 Sensors: 5 Ecu
 SG_ Which M : 0|8@1+ (1,0) [0|255] "" Pc
 SG_ Oil m0 : 8|8@1+ (1,-40) [-40|200] "°C" Pc
 SG_ Pressure m1 : 8|32@1- (1,0) [0|0] "Pa" Pc
BO_ 1024 Other: 2 Ecu
 SG_ State : 0|8@1+ (1,0) [0|0] "" Pc
 SG_ Overlapping : 4|8@1+ (1,0) [0|0] "" Pc
CM_ SG_ 512 Speed "Drehzahl – geglättet… für µC";
BA_DEF_ BO_ "GenMsgCycleTime" INT 0 65535;
BA_DEF_ SG_ "GenSigStartValue" INT 0 65535;
BA_ "GenMsgCycleTime" BO_ 256 5;
BA_ "GenMsgCycleTime" BO_ 512 5;
BA_ "GenSigStartValue" SG_ 256 Spare 7;
BA_ "GenSigStartValue" SG_ 256 Alive 0;
BA_ "GenSigStartValue" SG_ 256 Sum 0;
VAL_ 256 Mode 3 "Off" 1 "Home" 2 "Run" ;
VAL_ 512 State 0 "Busy" 1 "Homed" ;
SIG_VALTYPE_ 2147484416 Pressure : 1;
"""  # noqa: RUF001
TASK = """
def reward(signals):
    return signals["Torque"]

def checksum(name, data):
    if name == "Command":
        data[-1] = sum(data[:-1]) % 256
    return data

def nothing(name, data):
    pass
"""
SAFE = {"Torque": -1, "Mode": False, "Load": 0, "Fan": 100}  # YAML reads Off as false
OFF, HOME, RUN = 3, 1, 2


class Ecu(threading.Thread):
    """Its speed is ten times the torque that it last got. It is homed after three such commands."""

    def __init__(self):
        super().__init__(daemon=True)
        self.channel = uuid.uuid4().hex
        self.bus = can.Bus(self.channel, "virtual")
        self.heard, self.muted, self.ending = [], set(), threading.Event()
        self.raw_speed = None

    def commands(self):
        """Torque, mode, spare, counter and checksum of each."""
        frames = [frame for frame in list(self.heard) if frame.arbitration_id == 256]
        return [struct.unpack(">hBBBB", frame.data) for frame in frames]

    def send(self, identifier, data, extended=False, **flags):
        if identifier not in self.muted:
            frame = can.Message(0, identifier, extended, data=data, **flags)
            self.bus.send(frame)

    def run(self):
        while not self.ending.wait(0.005):
            self.heard.extend(iter(lambda: self.bus.recv(0), None))
            recent = self.commands()[-3:]
            speed = 10 * 0.5 * recent[-1][0] if recent else 0
            is_homed = [command[1] for command in recent] == [HOME] * 3
            self.send(0x300, [0, 130, 0, 0, 0], extended=True)
            self.send(0x300, struct.pack("<Bf", 1, 101325.5), extended=True)
            self.send(512, struct.pack("<HB", self.raw_speed or round(4 * speed + 4000), is_homed))
            # None of these is a frame of ours.
            self.send(0x300, [9, 0, 0, 0, 0], extended=True)
            self.send(0x300, [0, 0, 0, 0, 0])
            self.send(512, [0, 0, 0], extended=True)
            self.send(512, None, is_remote_frame=True)
            self.send(0x7FF, b"traffic")


@pytest.fixture
def ecu():
    ecu = Ecu()
    ecu.start()
    yield ecu
    ecu.ending.set()
    ecu.join()
    ecu.bus.shutdown()


@pytest.fixture
def config(ecu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "task.py").write_text(TASK)

    def config(content=None, top=None, **keys):
        (tmp_path / "bus.dbc").write_bytes(DBC.encode("cp1252") if content is None else content)
        section = {
            "dbc": "bus.dbc",
            "interface": "virtual",
            "channel": ecu.channel,
            "observations": ["Speed", "Oil", "Pressure"],
            "actions": {"Torque": [-20, 20.4]},
            "reward": "./task.py:reward",
            "safe": SAFE,
            "running": {"Mode": "Run"},
            "stale_seconds": 60,
            **keys,
        }
        top = {"safety": {"step_timeout_seconds": 100}, **(top or {})}
        return load_config({"target": {"can": section}, **top})

    return config


@pytest.fixture
def opened(config):
    with ExitStack() as stack:
        yield lambda **keys: stack.enter_context(find_target(config(**keys))())


def step_until(target, action, condition):
    return wait_until(lambda: condition(result := target.step(np.array([action]))) and result)


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("cp1252", "\r\n"), ("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")],
)
def test_names_and_units_come_from_the_dbc_however_it_was_saved(config, encoding, newline):
    loaded = config(DBC.replace("\n", newline).encode(encoding))
    with find_target(loaded)() as target:
        spec = describe_target(loaded, target)
    assert spec.observations[0].units == ("rpm", "°C", "Pa")
    assert (spec.action.labels, spec.action.units) == (("Torque",), ("N·m",))
    assert is_hardware(loaded)


def test_a_task_needs_neither_a_reward_function_nor_a_period(config):
    reference = {"steps": [50, 100], "hold_steps": [2, 2]}
    task = {"track": {"Speed": {"reference": reference, "tolerance": 10}}, "smoothness": 0}
    loaded = config(reward=None, top={"task": task})
    with find_target(loaded)() as target:
        rig = Rig(
            target, steps=4, task=task, options={"observation_names": target.observation_names}
        )
        (episode,) = rig.run(make_job())
    errors = episode.observations[1:, 0] - episode.aux["Speed.reference"]
    assert (rig.spec.period, len(set(episode.aux["Speed.reference"]))) == (None, 2)
    np.testing.assert_allclose(episode.rewards, -np.abs(errors) / 10)


def test_another_encoding_is_named_in_the_config(config):
    content = DBC.replace("rpm", "об/мин").replace('"Run"', '"Пуск"').encode("cp1251", "replace")  # noqa: RUF001
    loaded = config(content, encoding="cp1251", running={"Mode": "Пуск"})
    with find_target(loaded)() as target:
        assert describe_target(loaded, target).observations[0].units[0] == "об/мин"  # noqa: RUF001


def test_signals_are_decoded_among_other_traffic_and_actions_rounded_within_bounds(opened):
    target = opened(top={"safety": {"action_low": -3.9, "step_timeout_seconds": 100}})
    target.reset()
    for action, sent in [(7.3, 7.5), (20.4, 20), (-3.9, -3.5)]:
        observation, reward, *_ = step_until(target, action, lambda r, s=sent: r[0][0] == 10 * s)
        assert (observation.tolist(), reward) == ([10 * sent, 90, 101325.5], sent)


def test_each_phase_sends_its_values_and_the_rest_of_a_frame_has_its_start_values(opened, ecu):
    target = opened(resetting={"Mode": "Home"}, ready={"Motion.State": "Homed"})
    target.safe_state()
    target.reset()
    target.step(np.array([4.0]))
    target.safe_state()
    wait_until(lambda: [command[1] for command in ecu.commands()[-4:]] == [OFF] * 4)  # repeated
    commands = [command[:3] for command in ecu.commands()]
    changes = [
        now for now, before in zip(commands, [None, *commands], strict=False) if now != before
    ]
    assert changes == [(-2, OFF, 7), (-2, HOME, 7), (8, RUN, 7), (-2, OFF, 7)]
    assert commands.count((-2, HOME, 7)) >= 3


def test_an_action_is_never_repeated_while_the_control_loop_stands_still(opened, ecu):
    target = opened()
    target.reset()
    target.step(np.array([4.0]))
    time.sleep(0.1)  # 20 cycles
    target.safe_state()
    wait_until(lambda: (8, RUN) in (commands := [c[:2] for c in ecu.commands()])[:-1] and commands)
    assert [command[:2] for command in ecu.commands()].count((8, RUN)) == 1


def test_multiplexed_pages_go_as_extended_fd_frames_with_the_start_values(opened, ecu):
    target = opened(start={"Load": [50, 60]}, observations=["Speed", "Load"])
    loads = {target.reset(seed=seed)[0][1] for seed in range(8)}
    assert len(loads) > 2 and loads <= set(range(50, 61))
    assert target.reset(options={"Load": 77})[0][1] == 77
    wait_until(lambda: any(frame.data[:2] == bytes([1, 77]) for frame in list(ecu.heard)))
    frames = [frame for frame in list(ecu.heard) if frame.arbitration_id == 512]
    assert all(frame.is_extended_id and frame.is_fd for frame in frames)
    assert {bytes(frame.data) for frame in frames} == {
        *(bytes([1, int(load)]) + bytes(10) for load in (0, 77, *loads)),
        b"\x02" + bytes(10) + bytes([100]),
    }


def test_a_counter_counts_through_every_phase_and_the_checksum_covers_it(opened, ecu):
    target = opened(counters=["Alive"], checksum="./task.py:checksum")
    target.reset()
    for _ in range(5):
        target.step(np.array([1.0]))
    target.safe_state()
    wait_until(lambda: len(ecu.commands()) > 10)
    frames = [frame.data for frame in list(ecu.heard) if frame.arbitration_id == 256]
    assert [data[4] for data in frames] == [i % 3 for i in range(len(frames))]
    assert all(data[5] == sum(data[:5]) % 256 for data in frames)


@pytest.mark.parametrize("period", [None, 0.01])
def test_a_signal_that_stops_coming_is_stale_and_bars_a_reset(opened, ecu, period):
    target = opened(
        stale_seconds=1.5, resetting={"Mode": "Home"}, top={"realtime": {"period": period}}
    )
    target.reset()
    ecu.muted.add(0x300)
    with pytest.raises(
        LexciError, match=r"stale: Oil in Sensors \(0x300\) has not come on virtual"
    ):
        step_until(target, 1.0, lambda _: False)
    target.safe_state()
    wait_until(lambda: ecu.commands()[-1][1] == OFF)
    ecu.heard.clear()
    with pytest.raises(LexciError, match="stale"):
        target.reset()
    wait_until(lambda: len(ecu.commands()) > 3)
    assert {command[1] for command in ecu.commands()} == {OFF}


def test_without_a_period_a_step_waits_for_the_next_observation(opened, ecu):
    target = opened(observations=["Speed"])
    assert target.dt == 0.005
    target.reset()
    ecu.ending.set()
    ecu.join()
    time.sleep(0.2)  # for what is under way
    timer = threading.Timer(0.2, lambda: ecu.send(512, struct.pack("<HB", 4004, 0)))
    target.begin_step(np.array([0.0]))
    timer.start()
    assert target.step(np.array([0.0]))[0] == 1


@pytest.mark.parametrize(
    ("muted", "message"),
    [
        ({0x300}, r"Oil in Sensors \(0x300\) has not come .* other frames came"),
        ({0x300, 512, 0x7FF}, "Speed in Motion .* the bus is silent"),
    ],
)
def test_a_plant_that_is_not_heard_does_not_open_but_gets_its_safe_state(
    opened, ecu, muted, message
):
    ecu.muted |= muted
    time.sleep(0.05)
    with pytest.raises(LexciError, match=message):
        opened(stale_seconds=0.1)
    assert {command[:2] for command in wait_until(ecu.commands)} == {(-2, OFF)}


def test_a_frame_that_is_too_short_is_a_fault(opened, ecu):
    target = opened()
    target.reset()
    ecu.send(512, [1, 2])
    with pytest.raises(LexciError, match=r"garbled frame .*Motion \(0x200\) has 2 bytes, not 3"):
        step_until(target, 1.0, lambda _: False)


def test_a_value_that_marks_a_failed_sensor_is_a_fault(opened, ecu):
    target = opened()
    target.reset()
    ecu.raw_speed = 0xFFFF
    with pytest.raises(LexciError, match=r"Speed .* is 15383.8, outside .* -1000 to 5000"):
        step_until(target, 1.0, lambda _: False)


def test_a_plant_that_never_gets_ready_says_what_it_lacks(opened):
    safety = {"reset_timeout_seconds": 2, "step_timeout_seconds": 100}
    target = opened(ready={"Speed": [100, 200]}, top={"safety": safety})
    with pytest.raises(LexciError, match=r"not ready after 1.6 s: Speed .* not \[100, 200\]"):
        target.reset()


def without(line):
    return re.sub(f".*{line}.*\n", "", DBC).encode()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"dbc": "absent.dbc"}, "absent.dbc: No such file"),
        ({"content": DBC.replace("7|16@0-", "7|16").encode()}, "is no usable DBC file"),
        ({"content": b"\x00\x01\x02"}, "is no usable DBC file"),
        ({"encoding": "cyrilic"}, "encoding must be a text encoding"),
        ({"ids": {"Comand": 1}}, "ids.Comand is no message of the DBC; did you mean Command?"),
        ({"interface": "socketcn"}, "did you mean socketcan?"),
        ({"observations": ["Sped"]}, "bus.dbc has no signal Sped; did you mean Speed?"),
        ({"observations": ["SPEED"]}, "did you mean Speed?"),
        ({"observations": ["State"]}, "write Motion.State or Other.State"),
        ({"observations": ["Other.State"]}, "bus.dbc is flawed"),
        ({"observations": ["Speed", "Spare"]}, "which lexci itself sends"),
        ({"observations": ["Torque"]}, "needs a signal that the plant sends"),
        ({"actions": {"Torque": [-101, 0]}}, "Torque takes -100 to 100, not -101"),
        ({"actions": {"Spare": [0, 2]}}, "Spare has no value under target.can.safe"),
        ({"running": {"Spare": 2}}, "Spare has no value under target.can.safe"),
        ({"running": {"Command.Torque": 2}}, "names the action Torque"),
        ({"running": {"Mode": "Rnu"}}, "Mode has no value called Rnu"),
        ({"running": {"Mode": True}}, "Mode is no flag; write one of"),
        ({"safe": SAFE | {"Spare": 502}}, "Spare takes -10 to 500, not 502"),
        ({"safe": SAFE | {"Page": 1}}, "is a multiplexer"),
        ({"safe": SAFE | {"Command.Torque": 0}}, "has a value already"),
        ({"content": without("256 Spare 7")}, "Spare in Command (0x100) is sent too"),
        ({"ready": {"Mode": 1}}, "lexci itself sends"),
        ({"counters": ["Speed"]}, "in no message that lexci sends"),
        ({"checksum": "./task.py:nothing"}, "gave None, not the 6 bytes of Command"),
        ({"top": {"parameters": {"Torque": 5}}}, "Torque is not under target.can.start"),
        ({"top": {"safety": {}}}, "step_timeout_seconds must be above the 60 s"),
    ],
)
def test_a_config_that_does_not_fit_the_bus_is_refused_unopened(config, keys, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        find_target(config(**keys))
