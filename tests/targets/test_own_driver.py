"""`target.signals`, with a driver that is written here, and the heartbeat's counting."""

import re
import threading
from contextlib import closing

import numpy as np
import pytest

from lexci.app import live_signals
from lexci.config.loader import load_config
from lexci.core.errors import DataError, LexciError, UsageError
from lexci.minion.diagnosis import describe_signals
from lexci.minion.latch import Device
from lexci.targets.describing import describe_target
from lexci.targets.examples.live_valve import LiveValve
from lexci.targets.opening import find_opener, find_target
from lexci.targets.signals import connection, hardware
from lexci.targets.signals.heartbeat import Heartbeat
from lexci.targets.signals.quantity import Quantity
from lexci.targets.signals.selection import Selection
from lexci.targets.signals.survey import Survey
from tests.processes import wait_until

HERE = "tests.targets.test_own_driver"
SECTION = {
    "driver": f"{HERE}:Card",
    "signals": {
        "mode": {"values": {"Idle": 0, "Run": 2}},
        "volts": {"unit": "V", "range": [0, 10]},
    },
    "observations": ["volts", "wanted"],
    "actions": {"drive": [0, 4]},
    "setpoints": {"wanted": 3},
    "safe": {"drive": 0, "mode": "Idle"},
    "running": {"mode": "Run"},
    "reward": "builtins:len",
    "stale_seconds": 30,
}
ACTION = np.array([1.5])
PERIOD = {"period": 0.01}
calls = []  # the name, the thread and any values of each


class Card:
    answer = None  # a function that stands in for read()

    def __init__(self, gain=2):
        self.gain, self.volts = gain, 0
        calls.append(("open", threading.get_ident(), None))

    def read(self):
        calls.append(("read", threading.get_ident(), None))
        return Card.answer() if Card.answer else {"volts": f"{self.volts:+E}\n", "serial": "A7"}

    def write(self, values):
        calls.append(("write", threading.get_ident(), values))
        self.volts = self.gain * values["drive"]

    def close(self):
        calls.append(("close", threading.get_ident(), None))


def make_card():
    return Card(gain=4)


CARD = Card(gain=6)


@pytest.fixture(autouse=True)
def _fresh():
    calls.clear()
    Card.answer = None


def config(**keys):
    return load_config({"target": {"signals": SECTION | keys}, "realtime": PERIOD})


def names():
    return [name for name, *_ in calls]


@pytest.mark.parametrize(
    ("keys", "volts"),
    [
        ({"options": {"gain": 3}}, 4.5),
        ({"driver": f"{HERE}:make_card"}, 6),
        ({"driver": f"{HERE}:CARD"}, 9),
    ],
)
def test_a_class_a_function_or_an_object_drives_the_plant_from_one_thread(keys, volts):
    with find_target(config(**keys))() as target:
        target.reset()
        assert target.step(ACTION)[0].tolist() == [volts, 3]
        target.safe_state()
    written = [values for name, _, values in calls if name == "write"]
    assert written[0] == written[-1] == {"drive": 0, "mode": 0}
    assert written.count({"drive": 1.5, "mode": 2}) == 1
    assert len({thread for _, thread, _ in calls}) == 1 and names()[-1] == "close"
    assert target.observation_names[0] == "volts [V]"


@pytest.mark.parametrize(
    ("actions", "flat", "written"),
    [
        ({"io/gear": [1, 3]}, [3], {"drive": 0, "io/gear": 3}),
        ({"io/gear": [1, 3], "drive": [0, 4]}, [3, 1.5], {"drive": 1.5, "io/gear": 3}),
    ],
)
def test_a_discrete_action_is_a_choice_that_the_safety_bounds_leave_alone(actions, flat, written):
    keys = {"actions": actions, "discrete": ["io/gear"], "safe": {"drive": 0, "io/gear": 0}}
    section = SECTION | keys | {"signals": {}, "running": {}}
    safety = {"action_high": 2} if "drive" in actions else {}
    bench = load_config({"target": {"signals": section}, "safety": safety, "realtime": PERIOD})
    with find_target(bench)() as target:
        spec = describe_target(bench, target)
        target.reset()
        target.step(spec.for_target(np.array(flat, float)))
    assert written in [values for name, _, values in calls if name == "write"]
    assert (spec.choices, spec.action.labels) == (3, tuple(actions))
    assert spec.action.high.ravel().tolist() == [3, 2][: len(actions)]
    assert "  io/gear, a choice from 1 to 3" in describe_signals(spec)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"discrete": ["driv"]}, "names driv, which is not under actions; did you mean drive"),
        ({"discrete": ["drive"], "actions": {"drive": [0, 0.5]}}, "drive is discrete, so it needs"),
    ],
)
def test_a_discrete_action_needs_its_name_and_whole_bounds(keys, message):
    with pytest.raises(UsageError, match=message):
        config(**keys)


def test_a_discrete_action_needs_a_signal_that_can_take_each_choice():
    def in_steps_of_two(name):
        return Quantity(name, resolution=2)

    with pytest.raises(UsageError, match="steps of 2, so it cannot take the choice 1"):
        Selection(config(discrete=["drive"], setpoints={}), *[in_steps_of_two] * 3)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda: [1.0], r"read\(\) of the driver Card gave \[1.0\], not a dict by name"),
        (lambda: {"volts": "OVLD"}, "the driver Card gives volts as 'OVLD', not as a number"),
        (lambda: {"volts": 9.9e37}, "volts is 9.9e.37, outside its range, 0 to 10"),
        (lambda: {"volts": float("nan")}, "volts is nan, which is no measurement"),
        (lambda: 1 / 0, r"read\(\) of the driver Card failed: ZeroDivisionError.*own_driver\.py:"),
    ],
)
def test_a_bad_answer_is_a_named_fault(answer, message):
    with find_target(config())() as target:
        target.reset()
        Card.answer = answer
        with pytest.raises(DataError, match=message):
            target.step(ACTION)


@pytest.mark.parametrize("good_reads", [0, 3])
def test_a_failed_sensor_under_ready_stops_the_reset_at_once(good_reads):
    with find_target(config(ready={"volts": [5, 6]}, resetting={"drive": 1}))() as target:
        answers = iter([{"volts": 1}] * good_reads)
        Card.answer = lambda: next(answers, {"volts": 99})
        with pytest.raises(DataError, match=r"^volts is 99, outside its range"):
            target.reset()
    assert sum(values["drive"] for name, _, values in calls if name == "write") == good_reads


def test_a_float_of_32_bits_counts_as_the_decimal_that_it_stands_for():
    signals = SECTION["signals"] | {"volts": {"range": [0, 0.1]}}
    Card.answer = lambda: {"volts": np.float32(0.1)}  # which is a little more
    with find_target(config(signals=signals, ready={"volts": 0.1}))() as target:
        assert target.reset()[0][0] > 0.1
        Card.answer = lambda: {"volts": 0.100001}
        with pytest.raises(DataError, match="outside its range"):
            target.step(ACTION)


def test_a_signal_that_is_left_out_grows_stale_and_a_like_name_is_suggested():
    with find_target(config(stale_seconds=0.7))() as target:
        target.reset()
        Card.answer = lambda: {"volts": None, "Volts": 1}
        with pytest.raises(DataError, match=r"stale: volts .* leaves it out; did you mean Volts"):
            wait_until(lambda: not target.step(ACTION))


def test_a_driver_that_does_not_open_again_says_why(monkeypatch):
    monkeypatch.setattr(hardware, "_REOPEN_SECONDS", 0)
    with find_target(config())() as target:
        target.reset()
        target.step(ACTION)
        monkeypatch.setattr(Card, "write", lambda *_: 1 / 0)
        monkeypatch.setattr(Card, "__init__", lambda _: {}["licence"])
        with pytest.raises(DataError, match=r"ZeroDivisionError.*did not come back.*licence"):
            target.safe_state()


def test_a_plant_that_is_back_with_other_numbers_for_its_names_gets_those(monkeypatch):
    monkeypatch.setattr(connection, "_RECONNECT_PAUSE", 0.01)
    idle = [0]

    class Plc(Card):
        def __init__(self):
            super().__init__()
            self.idle = idle[-1]

        def writable(self, name):
            if name == "wanted":
                raise DataError("it is a setpoint")
            return Quantity(name, choices={"Idle": self.idle, "Run": 2})

        readable = writable

        def write(self, values):
            if self.idle != idle[-1]:
                raise ConnectionError
            super().write(values)

    with closing(connection.Connection(find_opener(config()).phases, Plc)):
        idle.append(7)
        wait_until(lambda: calls[-1][2] == {"drive": 0, "mode": 7})


def test_no_second_driver_opens_beside_a_call_that_hangs(monkeypatch):
    monkeypatch.setattr(hardware, "_REOPEN_SECONDS", 0.1)
    released = threading.Event()
    with find_target(config(stale_seconds=0.5))() as target:
        target.reset()
        Card.answer = released.wait
        with pytest.raises(DataError, match=r"read\(\) of the driver Card has not returned within"):
            target.step(ACTION)
        with pytest.raises(DataError, match="did not come back"):
            target.safe_state()
    assert names().count("open") == 1 and names()[-1] == "read"
    released.set()
    wait_until(lambda: names()[-1] == "close")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"driver": f"{HERE}:Cart"}, "names no Cart"),
        ({"driver": f"{HERE}:CARD", "options": {"gain": 1}}, "options has no effect"),
        (
            {"driver": "io:StringIO", "options": {"port": 1}},
            "opening of the driver StringIO failed",
        ),
        ({"driver": "builtins:dict"}, "the driver dict has no read(); it needs"),
        (
            {"signals": SECTION["signals"] | {"driv": {}}},
            "driv is used nowhere; did you mean drive",
        ),
        ({"setpoints": {"wanted": 3, "volts": 1}}, "setpoints.volts is a signal of the plant"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(keys, message):
    with pytest.raises(LexciError, match=re.escape(message)):
        find_target(config(**keys))()
    assert "write" not in names()


def test_names_of_values_may_be_words_that_yaml_takes_for_flags(tmp_path):
    (path := tmp_path / "bench.yaml").write_text(
        f"""
        target:
          signals:
            driver: {HERE}:Card
            signals: {{mode: {{values: {{Off: 3, On: 1}}}}}}
            observations: [volts]
            actions: {{drive: [0, 4]}}
            safe: {{drive: 0, mode: Off}}
            reward: builtins:len
            stale_seconds: 4
        """
    )
    with find_target(load_config(path))() as target:
        target.safe_state()
    assert calls[-2][2] == {"drive": 0, "mode": 3}


def test_a_latched_bench_is_read_but_not_one_that_is_in_use_nor_one_without_named_signals():
    (device := Device(config())).latch("a test")
    found = live_signals.read_live(config(), 2)
    assert [row[:4] for row in live_signals.rows(found)][-1] == ["volts", "V", "reads", "0"]
    with device.locked(0), pytest.raises(LexciError, match="in use by another lexci process"):
        live_signals.read_live(config(), 2)
    assert names().count("open") == 1 and "write" not in names()
    with pytest.raises(UsageError, match="cannot be read without being driven"):
        live_signals.read_live(load_config("pendulum"), 2)


def test_a_read_only_check_warns_of_a_period_that_is_missing_or_too_short():
    unpaced = load_config({"target": {"signals": SECTION | {"stale_seconds": 1}}})
    for loaded, seconds, warning in (
        (config(), 0.004, ""),
        (config(), 0.006, "may not fit into realtime.period"),
        (unpaced, 0.004, "set realtime.period"),
    ):
        _, *warnings = live_signals.remarks(loaded, Survey([], [seconds], ""))
        assert warning in "".join(warnings) and bool(warning) == bool(warnings)


@pytest.mark.parametrize(
    ("quantity", "values"),
    [
        (Quantity("bit", "", 0, 1, 1), {0: 0, 1: 1, 2: 0}),
        (Quantity("int16", "", -32768, 32767, 1), {0: 0, 32767: 32767, 32768: 0}),
        (Quantity("uint16", "", 0, 65535, 1), {65535: 65535, 65537: 1}),
        (Quantity("scaled", "", 1, 2, 0.5), {0: 1, 1: 1.5, 2: 2, 3: 1}),
        (Quantity("float"), {1: 1, 32767: 32767, 32768: 0}),
    ],
)
def test_a_heartbeat_counts_through_its_range(quantity, values):
    assert {beats: Heartbeat(quantity).value(beats) for beats in values} == values


def test_a_signal_that_cannot_count_is_no_heartbeat():
    with pytest.raises(DataError, match="must be able to count"):
        Heartbeat(Quantity("negative", "", -5, 0, 1))


def test_the_live_valve_opens_only_while_its_heartbeat_changes():
    now = 0.0
    valve = LiveValve(lambda: now)

    def flow_after(seconds, beats):
        nonlocal now
        for step in range(10 * seconds):
            valve.write({"valve": 54, "enable": True, "heartbeat": step * beats})
            now += 0.1
        return valve.read()["flow"]

    assert flow_after(10, beats=True) == pytest.approx(45, abs=11)  # the load is up to 8
    assert flow_after(10, beats=False) == pytest.approx(0, abs=11)
