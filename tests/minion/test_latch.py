"""Which configs share a lock and a latch."""

import json
import os

import pytest

from lexci.config.loader import load_config
from lexci.core.errors import LexciError
from lexci.core.text import file_name
from lexci.minion.latch import Device
from lexci.storage.files import InUseError, state_folder

PLAIN = {"factory": "/rig/bench.py:make"}
OVEN, PUMP = PLAIN | {"device": "oven"}, PLAIN | {"device": "pump"}
COM3, COM4 = ({"serial": {"port": port}} for port in ("COM3", "COM4"))

MAY_BE_ONE = [
    (PLAIN, PLAIN),
    (PLAIN, {"factory": "/copy of rig/bench.py:make"}),
    (PLAIN, {"factory": "rig.drivers:Bench"}),
    (PLAIN, PLAIN | {"kwargs": {"gain": 2}}),
    (PLAIN, OVEN),
    (PLAIN, COM3),
    (OVEN, COM3),
    (OVEN, COM3 | {"device": "Oven "}),
    (COM3, COM3),
]
ARE_TWO = [(OVEN, PUMP), (PLAIN | {"device": "台架"}, PLAIN | {"device": "水泵"})]


def device(target):
    return Device(load_config({"target": target}))


def both_ways(pairs):
    return pytest.mark.parametrize(("one", "other"), [*pairs, *(pair[::-1] for pair in pairs)])


@both_ways([*MAY_BE_ONE, (COM3, COM4)])
def test_a_latch_holds_whatever_may_be_the_same_device_until_it_is_cleared(one, other):
    device(one).latch("too hot")
    with pytest.raises(LexciError, match=r"latched since .*too hot"):
        device(other).require_unlatched()
    device(other).clear()
    device(other).require_unlatched()


@both_ways(MAY_BE_ONE)
def test_what_may_be_the_same_device_has_one_driver_at_a_time(one, other):
    with device(one).locked(0), pytest.raises(InUseError), device(other).locked(0):
        pass
    with device(other).locked(0):
        pass


@both_ways([*ARE_TWO, (COM3, COM4)])
def test_two_devices_run_side_by_side(one, other):
    with device(one).locked(0), device(other).locked(0):
        pass


@pytest.mark.posix
def test_a_link_to_a_port_is_that_port(tmp_path):
    (link := tmp_path / "by-id").symlink_to(port := tmp_path.resolve() / "ttyACM0")
    one, other = (device({"serial": {"port": str(path)}}) for path in (link, port))
    with one.locked(0), pytest.raises(InUseError), other.locked(0):
        pass


@both_ways(ARE_TWO)
def test_a_named_devices_latch_leaves_another_alone(one, other):
    device(one).latch("too hot")
    device(other).require_unlatched()


@both_ways([(OVEN, PUMP), (PLAIN, OVEN), (COM3, COM4), (PLAIN, COM3)])
def test_clearing_one_bench_never_frees_what_may_be_another(one, other):
    device(one).latch("too hot")
    device(other).clear()
    assert device(one).latches()


def test_a_latch_that_is_set_again_holds_again():
    device(PLAIN).latch("too hot")
    (latch,) = device(PLAIN).latches()
    os.utime(latch, (1, 1))
    device(OVEN).clear()
    device(PLAIN).latch("too hot")
    assert device(OVEN).latches()


@pytest.mark.parametrize(
    ("name", "held"),
    [
        ("oven", [True, True, False]),
        (json.dumps(["/old folder/bench.py:make", {}]), [True, True, True]),
    ],
)
def test_the_latches_of_version_1_hold(name, held):
    devices = [device(target) for target in (PLAIN, OVEN, PUMP)]
    (state_folder() / "devices" / f"{file_name(name)}.latch").write_text("2026-12-26: too hot\n")
    assert [bool(each.latches()) for each in devices] == held
    for each in devices:
        each.clear()
    assert not any(each.latches() for each in devices)
