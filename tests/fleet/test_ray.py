"""Fleets on a real Ray, always within a network namespace that has only loopback."""

import json
import math
from pathlib import Path

import psutil
import pytest

import lexci
from lexci.app.preflight import preflight
from lexci.config.loader import load_config
from tests.fleet.plants import allow, experiment, ledger, wait_for_holds
from tests.fleet.tracing import assert_only_loopback, traced_into
from tests.processes import free_address, read_csv, wait_until


def test_a_local_ray_stays_on_loopback_and_ends_with_a_killed_master(lab, namespace, marked):
    randomize = {"target.kwargs.g": {"grid": [9.0, 11.0]}, "parameters.load": {"uniform": [1, 2]}}
    sections = {"training": {"steps_per_cycle": 400}, "stop": {"steps": None}}
    command = experiment(lab, {"minions": 2, "randomize": randomize}, **sections)
    strace = traced_into(calls := lab.folder / "calls")
    traced = lab.start(*command, prefix=[*namespace, *strace], env={"HOME": str(lab.folder)})
    allow(lab, 2)
    wait_for_holds(lab, traced, 2)
    assert json.loads((lab.folder / "run/join.json").read_text())["token"]
    next(p for p in marked() if "lexci.cli.minion" in p.info["cmdline"]).kill()
    wait_for_holds(lab, traced, 3)
    allow(lab, math.inf)
    wait_until(lambda: len({entry["g"] for entry in ledger(lab)[2:]}) == 2)

    (master,) = psutil.Process(traced.pid).children()
    raylet = next(p for p in marked() if p.name() == "raylet")
    temporary = Path(raylet.environ()["RAY_TMPDIR"])
    assert "_raylet" not in Path(f"/proc/{master.pid}/maps").read_text()
    master.kill()
    wait_until(lambda: not marked(), "all to end")
    assert not temporary.exists() and not list(lab.folder.glob("run/minions/*.files"))

    assert_only_loopback(calls)

    listed = read_csv(lab.folder / "run/minions/randomized.csv")
    assert [row["target.kwargs.g"] for row in listed] == ["9.0", "11.0"]
    assert {(entry["g"], entry["options"]["load"]) for entry in ledger(lab)} == {
        (float(row["target.kwargs.g"]), float(row["parameters.load"])) for row in listed
    }
    assert {(entry["home"], *entry["loaded"]) for entry in ledger(lab)} == {(str(lab.folder),)}


def test_a_cluster_that_is_not_there_is_named_and_leaves_no_run(lab, namespace):
    fleet = {"address": (address := free_address())}
    command = experiment(lab, fleet, link={"listen": "127.0.0.1:0"})
    output = lab.run(*command, prefix=namespace, status=2)
    assert f"fleet.address: no Ray answers at {address}: connection refused" in output
    assert not (lab.folder / "run").exists()


@pytest.mark.parametrize(
    "fleet", [{"backend": "ray"}, {"randomize": {"parameters.a": {"grid": [1]}}}]
)
def test_hardware_is_neither_placed_on_ray_nor_randomised(fleet):
    config = load_config(
        {"target": {"gymnasium": "Pendulum-v1", "simulator": False}, "fleet": fleet}
    )
    with pytest.raises(lexci.LexciError, match="is for simulators, and the target is hardware"):
        preflight(config, lambda _: True)
