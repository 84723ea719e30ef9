"""Fleets and sweeps on a cluster of two nodes, within a network namespace that has only loopback.

All that need it are in this file, so that it starts once and ends with them. They run in any order.
"""

import contextlib
import math
import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

import lexci
from benchmarks.programs import two_nodes
from lexci.config.loader import load_config
from lexci.fleet.cluster import short_folder
from lexci.storage.episodes import read_uploads
from tests.fleet.plants import LEVELS, SHORT, allow, experiment, ledger, token, wait_for_holds
from tests.fleet.tracing import assert_only_loopback, traced_into
from tests.processes import Lab, Process, read_csv, read_summary, wait_until


@dataclass
class Cluster:
    process: Process
    address: str
    folder: Path  # has each node's state folder
    options: dict  # for a command that uses it

    def command(self, word):
        self.process.stdin.write(f"{word}\n".encode())
        self.process.stdin.flush()

    def minions(self, node="node-"):
        found = []
        for process in psutil.process_iter(["cmdline"]):
            line = " ".join(process.info["cmdline"] or ())
            if "lexci.cli.minion" in line and str(self.folder / node) in line:
                found.append(process)
        return found


@pytest.fixture(scope="module")
def cluster(namespace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with short_folder() as temporary, Lab(folder) as lab:
        options = {"env": two_nodes.environment(temporary), "prefix": namespace}
        script = "-P", two_nodes.__file__
        process = lab.start("python", *script, folder, stdin=subprocess.PIPE, **options)
        with process.stdin:
            process.wait_for("ready at ")
            yield Cluster(process, re.search(r"ready at (\S+)", process.output)[1], folder, options)
        process.wait(60)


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
    of_other_tests = set(cluster.folder.glob(fleets := "node-[02]/lexci/fleets/*"))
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
    assert not cluster.minions() and set(cluster.folder.glob(fleets)) == of_other_tests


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


def test_a_killed_sweep_leaves_nothing_running_and_is_resumed_on_a_cluster(
    lab, namespace, cluster, marked
):
    (lab.folder / "plant.py").write_text(LEVELS)
    target = {"factory": "./plant.py:Plant", "simulator": True, "max_episode_steps": 5}
    sweep = {"space": {"target.kwargs.level": {"grid": [2, 3, 1, "high"]}}, "seeds": 2}
    sweep |= {"parallel": 1, "early_stopping": {"after_steps": 10}}
    lab.config(target=target, sweep=sweep, **SHORT)
    calls = lab.folder / "calls"
    traced = lab.start(
        "lexci", "sweep", "experiment.yaml", prefix=[*namespace, *traced_into(calls)]
    )
    wait_until(lambda: (lab.folder / "held").exists() or traced.poll() is not None)
    assert traced.poll() is None, traced.output
    (command,) = psutil.Process(traced.pid).children()
    (driver,) = command.children()
    temporary = Path(driver.cwd())
    command.kill()
    driver.kill()
    (lab.folder / "go on").touch()
    wait_until(lambda: not marked(), "all to end")
    assert_only_loopback(calls)
    assert not temporary.exists()
    (folder,) = lab.folder.glob("runs/*")
    begun = [episode.id for episode in lexci.load_episodes(folder / "point-001/seed-0")]
    assert len(begun) >= 2

    there = f"--set=sweep.address={cluster.address}"
    output = lab.run("lexci", "sweep", "experiment.yaml", "--resume", there, **cluster.options)
    wait_until(lambda: not marked(), "all to end")
    rows = read_csv(folder / "results.csv")
    assert [[*row.values()][1:6] for row in rows] == [
        ["2", "finished", "15", "0", "2"],
        ["1", "finished", "10", "0", "2"],
        ["3", "stopped early", "5", "", "1"],
        ["4", "failed", "", "", "0"],
    ]
    assert "could not convert string to float" in rows[3]["failure"]
    assert ["1", "2", "15", "0", "2", "3"] in [line.split() for line in output.splitlines()]
    best = load_config(folder / "best.yaml")
    assert (best.target.kwargs, best.sweep) == ({"level": 3}, None)
    assert best.target.factory == f"{lab.folder}/plant.py:Plant"
    resumed = [episode.id for episode in lexci.load_episodes(folder / "point-001/seed-0")]
    assert resumed[: len(begun)] == begun
    runs = sorted(file.parent for file in folder.glob("*/*/run.json"))
    assert [load_config(run / "config.yaml").seed for run in runs] == [0, 1, 0, 1, 0]
    assert {read_summary(run)["steps"] for run in runs} == {10}
    pickles = (b"\x80\x04", b"\x80\x05")
    assert not [p for p in folder.rglob("*") if p.is_file() and p.read_bytes().startswith(pickles)]
