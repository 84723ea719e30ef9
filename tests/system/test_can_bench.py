"""The CAN example, with its plant in another process behind a serial adapter."""

import signal

import numpy as np
import pytest

import lexci
from tests.processes import free_address, read_summary, wait_until

# A loaded machine must not pass for a silent plant.
PATIENT = ("--set", "target.can.stale_seconds=4")
ENDLESS = ("--set", "target.max_episode_steps=100000", "--set", "validation=null")
# The plant, but each frame to it is noted, and a signal garbles a frame from it.
WATCHED_PLANT = """
import os, signal, plant

read, write, garbled = os.read, os.write, []
log = open("heard.txt", "ab", buffering=0)
os.read = lambda *arguments: (data := read(*arguments), log.write(data))[0]
os.write = lambda port, data: write(port, garbled.pop() if garbled else data)
signal.signal(signal.SIGUSR1, lambda *_: garbled.append(b"t2004zz\\r"))
plant.main()
"""


@pytest.fixture
def plug_in(lab):
    """Starts the plant with its adapter."""
    lab.run("lexci", "init", "--kind", "can")
    (lab.folder / "watched.py").write_text(WATCHED_PLANT)

    def plug_in(program="watched.py"):
        (lab.folder / "heard.txt").write_bytes(b"")
        plant = lab.start("python", program)
        plant.wait_for("is on the bus")
        return plant

    return plug_in


def modes(lab):
    """Of each command that the plant has got: c for coast, b for brake and d for drive."""
    lines = (lab.folder / "heard.txt").read_bytes().split(b"\r")[:-1]
    return "".join("cbd"[int(line[7:8], 16)] for line in lines if line.startswith(b"t1004"))


def train(lab, *flags):
    common = ("--run-dir", "run", "--listen", free_address(), "--arm", *PATIENT)
    return lab.start("lexci-master", "experiment.yaml", *common, *flags)


def test_the_example_checks_and_learns_as_lexci_init_writes_it(lab, plug_in):
    check = ("lexci", "check", "experiment.yaml", *PATIENT)
    assert "adapter does not open" in lab.run(*check, "--arm", status=2)
    plug_in("plant.py")
    assert "--arm" in lab.run(*check, status=2)
    assert "\n  Speed [rpm], from" in lab.run(*check, "--arm")
    train(lab, "--set", "stop.steps=800").expect(0)
    episodes = [e for e in lexci.load_episodes(lab.folder / "run") if e.kind == "validation"]
    setpoints = np.array([episode.observations[0, 1] for episode in episodes])
    best_constant_error = np.abs(setpoints - np.median(setpoints)).mean()
    error = 3500 - read_summary(lab.folder / "run")["best_validation_return"] / 40
    assert error < 0.6 * best_constant_error
    assert episodes[0].aux["Temperature"].min() >= 25


def test_each_fault_is_named_and_followed_by_the_safe_state_and_a_retry(lab, plug_in):
    plant = plug_in()
    master = train(lab, *ENDLESS, "--set", "safety.max_faults=9", "--set", "stop.steps=100000")

    def drives_again():
        """Waits for a new episode. Before it come the safe state and a reset."""
        seen = len(modes(lab))
        wait_until(lambda: "b" + "d" * 20 in modes(lab)[seen:], "an episode")

    wait_until(lambda: "d" * 20 in modes(lab), "an episode")
    plant.send_signal(signal.SIGUSR1)
    drives_again()
    master.wait_for("a garbled frame came on slcan")
    assert "dc" in modes(lab) and "db" not in modes(lab)

    plant.send_signal(signal.SIGSTOP)
    master.wait_for("is stale: ")
    plant.send_signal(signal.SIGCONT)
    drives_again()
    assert "db" not in modes(lab)

    plant.terminate()
    plant.wait()
    plug_in()
    master.wait_for("the CAN adapter slcan")
    wait_until(lambda: "d" * 20 in modes(lab), "an episode")
    assert modes(lab).startswith("c")

    lab.run("lexci", "stop", "run")
    master.expect(0)
    wait_until(lambda: modes(lab).endswith("c"), "the safe state")
    episodes = lexci.load_episodes(lab.folder / "run")
    assert [episode.cause for episode in episodes if episode.cause != "trip"] == [
        *["fault"] * 3,
        "stop",
    ]
    assert all(len(episode) >= 10 for episode in episodes if episode.cause == "fault")


def test_an_adapter_that_stays_unplugged_latches_the_bench_and_the_steps_are_kept(lab, plug_in):
    plant = plug_in()
    master = train(lab, *ENDLESS, "--set", "safety.reset_timeout_seconds=8")
    wait_until(lambda: "d" * 20 in modes(lab), "an episode")
    plant.terminate()
    output = master.expect(1)
    assert "did not come back" in output and "NO SAFE STATE WAS REACHED" in output
    assert "latched" in lab.run("lexci", "check", "experiment.yaml", "--arm", status=1)
    assert lexci.load_episodes(lab.folder / "run")[-1].cause == "fault"
