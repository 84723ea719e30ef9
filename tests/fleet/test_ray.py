"""Fleets on a real Ray, always within a network namespace that has only loopback."""

import contextlib
import json
import math
import re
from collections import Counter
from pathlib import Path

import psutil
import pytest

import lexci
from lexci.app.preflight import preflight
from lexci.config.loader import load_config
from lexci.storage.episodes import read_uploads
from lexci.storage.files import write_atomically
from tests.fleet.tracing import assert_only_loopback, traced_into
from tests.processes import free_address, read_csv, wait_until

# It needs the module beside it and a data file, and keeps a ledger of the episodes that it ends.
# While that has as many entries as the file "allowed" says, each minion waits in mid-episode.
PLANT = """
import json, os, secrets, sys, time
from pathlib import Path
from gymnasium.envs.classic_control import PendulumEnv
from lengths import STEPS

class Plant(PendulumEnv):
    def __init__(self, folder, g=10.0):
        super().__init__(g=g)
        self.folder, self.l = Path(folder), float(Path("data/length.txt").read_text())

    def reset(self, *, seed=None, options=None):
        self.token, self.steps, self.options = secrets.randbits(52), 0, options
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        ledger = self.folder / "ledger"
        while self.steps == STEPS // 2:
            allowed = (self.folder / "allowed").read_text()
            if ledger.read_text().count("\\n") < float(allowed):
                break
            (self.folder / f"held-{allowed}-{os.getpid()}").touch()
            time.sleep(0.05)
        if self.steps == STEPS:
            entry = dict(token=self.token, file=__file__, g=self.g, options=self.options)
            entry.update(home=os.environ["HOME"], loaded=[*{"ray", "torch"} & set(sys.modules)])
            with ledger.open("a") as file:
                file.write(json.dumps(entry) + "\\n")
        return *super().step(action)[:4], {"token": float(self.token)}
"""


def allow(lab, episodes):
    write_atomically(lab.folder / "allowed", str(episodes).encode(), sync=False)


def experiment(lab, fleet, **sections):
    allow(lab, 0)
    (lab.folder / "ledger").touch()
    (lab.folder / "plant.py").write_text(PLANT)
    (lab.folder / "lengths.py").write_text("STEPS = 200\n")
    (lab.folder / "data").mkdir()
    (lab.folder / "data/length.txt").write_text("1.0")
    target = {"factory": "./plant.py:Plant", "kwargs": {"folder": str(lab.folder)}}
    target |= {"simulator": True, "max_episode_steps": 200}
    lab.config(target=target, fleet={"backend": "ray", "files": "data", **fleet}, **sections)
    return "lexci-master", "experiment.yaml", "--run-dir", "run"


def ledger(lab):
    return [json.loads(line) for line in (lab.folder / "ledger").read_text().split("\n")[:-1]]


def token(episode):
    return int(episode.aux["token"][-1])


def wait_for_holds(lab, master, count):
    """Until so many minions have come to wait in the middle of an episode."""
    marks = f"held-{(lab.folder / 'allowed').read_text()}-*"
    wait_until(lambda: len(list(lab.folder.glob(marks))) == count or master.poll() is not None)
    assert master.poll() is None, master.output


def test_four_minions_on_two_nodes_learn_the_pendulum_while_a_node_is_lost(lab, cluster):
    command = experiment(
        lab,
        {"minions": 4, "address": cluster.address, "resources": {"licence": 1}},
        seed=10,
        training={"steps_per_cycle": 800},
        validation={"every_steps": 800, "episodes": 20},
        stop={"steps": 20_000, "validation_return": -200},
        link={"listen": "127.0.0.1:0", "timeout_seconds": 600},  # no silent minion times out
    )
    master = lab.start(*command, **cluster.options)
    wait_until(lambda: master.output.count("has joined") == 4 or master.poll() is not None)
    allow(lab, 24)  # a cycle and a validation round
    wait_for_holds(lab, master, 4)
    # As in a power cut: its minions fall silent in the middle of their episodes.
    lost = cluster.minions("node-1")
    assert len(lost) == 2
    lost += [minion.parent() for minion in lost]
    for minion in lost:
        minion.suspend()
    try:
        cluster.command("remove")
        cluster.command("add")
        wait_for_holds(lab, master, 6)
    finally:
        for minion in lost:
            with contextlib.suppress(psutil.NoSuchProcess):
                minion.kill()
    allow(lab, math.inf)
    assert len(set(re.findall(r"(ray-.) is lost and is placed again", master.expect(0)))) == 2

    run = lab.folder / "run"
    returns = [float(row["return_mean"]) for row in read_csv(run / "validation.csv")]
    assert returns[0] < -200 <= returns[-1]  # before the loss, and after it
    episodes = list(lexci.load_episodes(run))
    stored = Counter(map(token, episodes))
    # A minion deletes an episode from its spool only once it is acknowledged.
    spooled = [u for p in cluster.folder.glob("node-1/**/*.episodes") for _, u in read_uploads(p)]
    acknowledged = {entry["token"] for entry in ledger(lab)} - {token(u.episode) for u in spooled}
    assert len(acknowledged) > 24 and {stored[each] for each in acknowledged} == {1}
    assert {(e.minion, e.source) for e in episodes} == {(f"ray-{n}", "ray") for n in range(1, 5)}
    nodes = {Path(entry["file"]).relative_to(cluster.folder).parts[0] for entry in ledger(lab)}
    assert nodes == {"node-0", "node-1", "node-2"}
    assert "joined the master" in (run / "minions/ray-1.log").read_text()
    assert not cluster.minions() and not list(cluster.folder.glob("node-[02]/lexci/fleets/*"))


def test_a_cluster_is_cleared_of_a_killed_masters_minions_and_files(lab, cluster, marked):
    fleet = {"minions": 1, "address": cluster.address}
    master = lab.start(*experiment(lab, fleet, link={"listen": "127.0.0.1:0"}), **cluster.options)
    wait_for_holds(lab, master, 1)
    (minion,) = cluster.minions()
    files = Path(minion.cmdline()[4]).parent
    assert files.is_relative_to(cluster.folder) and files.exists()
    master.kill()
    allow(lab, math.inf)
    wait_until(lambda: not marked() and not cluster.minions(), "all to end")
    assert not files.exists()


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
    wait_until(lambda: len(ledger(lab)) >= 4)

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
    with pytest.raises(
        lexci.LexciError, match="is for simulators here, and the target is hardware"
    ):
        preflight(config, lambda _: True)
