"""The serial target against the firmware in QEMU."""

import socket
import struct
import zlib
from dataclasses import replace
from urllib.parse import urlsplit

import gymnasium
import numpy as np
import pytest

from benchmarks.harness.lab import Lab
from benchmarks.speed import firmware as benchmark
from lexci.config.loader import load_config
from lexci.core.job import Assignment, Exploration
from lexci.core.spec import Spec
from lexci.export.blob import policy_blob
from lexci.minion.control import messages
from lexci.minion.control.loop import run_control
from lexci.minion.control.port import Port
from lexci.targets.serial.line import SerialLine
from minion_stubs.firmware.emulate import emulated
from tests.firmware.cable import (
    ANSWER,
    DESCRIBE,
    END,
    FETCH,
    LIMITS,
    LOAD,
    START,
    STOP,
    WRITE,
    Cable,
    Unplugged,
    carries_steps,
    garbled,
)
from tests.minion.fakes import Rig, make_job, make_policy
from tests.processes import PATIENCE, free_address, wait_until

HANG, CRASH, OVERRUN, GIVE_NAN, TERMINATE, NEVER_READY, DAWDLE = range(1, 8)
NOISE = Exploration("gaussian", 0.5, random_steps=3)
# The emulated clock is so far ahead of ours that its watchdog must outlast the episode.
PATIENT = {"timeout_seconds": PATIENCE, "watchdog_seconds": 200}


class SerialRig(Rig):
    """Each job gets the policy of its own version, as a blob."""

    def __init__(self, port, steps=10, serial=(), **sections):
        serial = {"port": str(port), **PATIENT, **dict(serial)}
        target = {"serial": serial, "simulator": True, "max_episode_steps": steps}
        self.config = load_config({"target": target, **sections})
        self.events, self.port, self.pack = [], Port(self._hear), policy_blob

    def policy_of(self, version):
        policy = make_policy(self.spec, version, seed=version)
        if self.spec.observation_size == 2:  # the probe, whose first signal is a pressure
            pressures = slice(0, 2 * (1 + self.spec.loop.history), 2)
            policy.input_mean[pressures], policy.input_scale[pressures] = 101_325.004, 350
        return policy

    def run(self, *jobs):
        self._jobs, self._commands = jobs, [None]
        run_control(self.config, False, self.port)
        return [upload.episode for upload in self.uploads]

    def _hear(self, event):
        if isinstance(event, messages.Opened):
            self.spec = event.spec
            policies = [self.policy_of(job.policy_version) for job in self._jobs]
            self._commands = list(map(Assignment, self._jobs, policies, map(self.pack, policies)))
        super()._hear(event)


class Chip:
    def __init__(self, address, log):
        self.address, self._log = address, log

    @property
    def actuators(self):
        """What they have been told since the power came on: A for an action, S for the safe one."""
        return self._log.read_text()


@pytest.fixture
def chip(probe, tmp_path):
    with emulated(probe, 0, "-serial", f"file:{tmp_path}/actuators") as address:
        yield Chip(address, tmp_path / "actuators")


def failing(mode, at=0, **fields):
    return make_job(parameters={"mode": mode, "at": at}, **fields)


def replayed(policy, episode):
    policy.reset()
    return [policy.act(observation) for observation in episode.observations[:-1]]


def test_the_pendulum_is_gymnasiums(pendulum):
    fast = {"start_angle": 3.0, "start_speed": -7.9}
    with emulated(pendulum) as address:
        rig = SerialRig(address, steps=200)
        jobs = [make_job(seed, max_steps=1) for seed in range(40)]
        *starts, episode = rig.run(*jobs, make_job(exploration=NOISE, parameters=fast))
    plant = gymnasium.make("Pendulum-v1").unwrapped
    spec = Spec.from_spaces(plant.observation_space, plant.action_space)
    assert replace(spec, period=plant.dt).difference(rig.spec) is None
    angles = np.arctan2(episode.observations[:, 1], episode.observations[:, 0])
    assert (angles[0], episode.observations[0, 2]) == pytest.approx((3.0, -7.9))
    assert len(episode) == 200 and np.abs(episode.observations[:, 2]).max() == 8
    for step, action in enumerate(episode.actions):
        plant.state = np.array([angles[step], episode.observations[step, 2]], float)
        observation, reward, *_ = plant.step(action)
        assert episode.observations[step + 1] == pytest.approx(observation, abs=1e-5)
        assert episode.rewards[step] == pytest.approx(reward, abs=1e-4)
    cos, sin, speed = np.array([start.observations[0] for start in starts]).T
    for shares in (np.arctan2(sin, cos) / np.pi, speed):
        assert np.abs(np.sort(shares) - np.linspace(-1, 1, 40)).max() < 0.45


def test_each_episode_runs_its_own_policy_which_is_sent_only_once(chip, tmp_path):
    loop = {
        "realtime": {"observation_history": 1, "action_delay": 2},
        "safety": {"action_rate": [30, 2], "rest_action": [20, 0.5], "action_high": [22.1, 1]},
    }
    with Cable(tmp_path / "tty", chip.address) as cable:
        rig = SerialRig(cable.path, **loop)
        episodes = rig.run(*(make_job(policy_version=version) for version in (1, 1, 2, 3)))
    assert rig.fault is None and cable.kinds.count(WRITE) == 3
    for episode in episodes:
        expected = replayed(rig.policy_of(episode.policy_version), episode)
        assert np.max(np.abs(episode.actions - expected) / [22.1, 2]) < 1e-5
        assert episode.truncated and not episode.cause and episode.log_likelihoods is None
        assert episode.rewards == pytest.approx(
            episode.actions[:, 0] + np.arange(10) * np.arange(1, 11)
        )
    assert not np.allclose(episodes[1].actions, episodes[2].actions)
    assert chip.actuators == "SS" + ("A" * 10 + "SS") * 4 + "S"


def test_noise_comes_back_with_its_likelihoods_and_interventions(chip):
    rig = SerialRig(chip.address, steps=50)
    first, again, other = rig.run(*(make_job(seed, exploration=NOISE) for seed in (1, 1, 2)))
    assert np.array_equal(first.actions, again.actions)
    assert not np.array_equal(first.actions, other.actions)
    spread = 0.5 * np.array([12, 1])
    noise = (first.proposed_actions - replayed(rig.policy_of(0), first)) / spread
    densities = (-0.5 * noise**2 - np.log(spread * np.sqrt(2 * np.pi))).sum(axis=1)
    assert first.log_likelihoods == pytest.approx([-np.log(48)] * 3 + [*densities[3:]], abs=1e-3)
    clipped = (first.actions != first.proposed_actions).any(axis=1)
    assert clipped.any() and np.array_equal(first.interventions, clipped)


def test_the_device_holds_its_limits_against_a_blob_that_allows_more(chip):
    def loosened(policy):
        action = replace(policy.spec.action, low=np.full(2, -100.0), high=np.full(2, 100.0))
        policy.spec = replace(policy.spec, action=action)
        return policy_blob(policy)

    rig = SerialRig(chip.address, safety={"action_low": [0.1, -0.3]})
    rig.pack = loosened
    (episode,) = rig.run(make_job(exploration=Exploration(random_steps=10)))
    assert rig.fault is None
    assert episode.actions.min(axis=0) == pytest.approx([0.1, -0.3])
    assert episode.actions.max(axis=0).tolist() == [24, 1]


def test_a_trip_and_the_tasks_own_end_terminate(chip):
    rig = SerialRig(chip.address, safety={"observation_limits": {1: [None, 5.5]}})
    ended, tripped = rig.run(failing(TERMINATE, 4), make_job())
    assert [(len(e), e.terminated, e.cause) for e in (ended, tripped)] == [
        (4, True, ""),
        (6, True, "trip"),
    ]
    assert chip.actuators == "SS" + "A" * 4 + "SS" + "A" * 6 + "SSS"


def test_nothing_moves_from_a_start_outside_the_limits(chip):
    rig = SerialRig(chip.address, safety={"observation_limits": {1: [1, None]}})
    assert rig.run(make_job()) == [] and "A" not in chip.actuators
    assert rig.fault.message == "after reset, observation[1] is 0, outside 1 to inf"


@pytest.mark.parametrize(
    ("mode", "steps", "actions", "words"),
    [
        (HANG, 4, 5, "its watchdog took the safe action"),
        (CRASH, 4, 5, "processor faulted"),
        (OVERRUN, 5, 6, "longer than its period"),
        (GIVE_NAN, 5, 5, "not finite"),
    ],
)
def test_a_failing_loop_takes_the_safe_action_keeps_its_steps_and_runs_again(
    chip, tmp_path, mode, steps, actions, words
):
    unasked = []

    def note(kind, frame):
        if kind == STOP:
            unasked.append(chip.actuators)
        return frame

    with Cable(tmp_path / "tty", chip.address, note) as cable:
        # A request that comes while the loop hangs is lost with the restart.
        quick = {"timeout_seconds": 0.3, "retries": 400}
        rig = SerialRig(cable.path, serial=quick)
        (episode,) = rig.run(failing(mode, 5))
        assert words in rig.fault.message and not rig.fault.fatal
        assert (len(episode), episode.cause) == (steps, "fault")
        assert episode.observations[:, 1].tolist() == list(range(steps + 1))
        before_our_stop = next(text for text in unasked if "A" in text)
        assert before_our_stop.lstrip("S").startswith("A" * actions + "S")
        assert len(SerialRig(cable.path).run(make_job())[0]) == 10


def test_a_device_that_hears_nothing_takes_the_safe_action_by_itself(chip, tmp_path):
    def deaf_while_it_runs(kind, frame):
        return b"" if kind == FETCH and "AS" not in chip.actuators else frame

    with Cable(tmp_path / "tty", chip.address, deaf_while_it_runs) as cable:
        serial = {"watchdog_seconds": 1.2, "timeout_seconds": 0.1, "retries": 1000}
        rig = SerialRig(cable.path, steps=100, serial=serial)
        (episode,) = rig.run(make_job())
    assert "heard nothing for target.serial.watchdog_seconds" in rig.fault.message
    assert len(episode) == chip.actuators.count("A") == 10  # 12 ticks, of which 2 reset the plant


def test_a_halt_stops_the_device_and_keeps_its_steps(chip, tmp_path):
    def halt(kind, frame):
        if carries_steps(kind, frame) and not rig.port.halted():
            rig.port.deliver(messages.Halt())
        return frame

    with Cable(tmp_path / "tty", chip.address, halt) as cable:
        rig = SerialRig(cable.path, steps=1000)
        (episode,) = rig.run(failing(DAWDLE, 20))
    assert episode.cause == "stop" and rig.fault is None
    assert len(episode) + 1 == chip.actuators.count("A") < 1000


def test_a_plant_that_never_gets_ready_is_given_up(chip):
    rig = SerialRig(
        chip.address, serial={"watchdog_seconds": 1e6}, safety={"reset_timeout_seconds": 0.2}
    )
    assert rig.run(failing(NEVER_READY)) == []
    assert "no step in safety.reset_timeout_seconds" in rig.fault.message


@pytest.mark.parametrize("direction", [0, ANSWER], ids=["requests", "answers"])
def test_a_garbled_frame_of_any_kind_is_named_and_repeated_without_harm(
    chip, tmp_path, caplog, direction
):
    def first_of_each(kind, frame):
        hit = kind & ANSWER == direction and kind != ANSWER and cable.kinds.count(kind) == 1
        return garbled(frame) if hit else frame

    (expected,) = SerialRig(chip.address).run(make_job(exploration=NOISE, policy_version=1))
    SerialRig(chip.address).run(make_job(policy_version=2), make_job(policy_version=3))
    with Cable(tmp_path / "tty", chip.address, first_of_each) as cable:
        rig = SerialRig(cable.path, serial={"baudrate": 921600})
        (episode,) = rig.run(make_job(exploration=NOISE, policy_version=1))
    assert all(cable.kinds.count(kind) > 1 for kind in range(DESCRIBE, STOP + 1))
    assert np.array_equal(episode.actions, expected.actions) and chip.actuators.count("A") == 40
    side = "came from" if direction else "reached"
    assert f"{cable.path}: a garbled frame {side} the device; a retry worked" in caplog.text


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ("noise", "a garbled frame came from the device (tries: 3)"),
        ("unplugged", "the connection was lost, as if unplugged"),
    ],
)
def test_a_line_that_stays_broken_keeps_the_steps_that_came(chip, tmp_path, caplog, trouble, words):
    steps = []

    def break_after_the_first_steps(kind, frame):
        if steps and kind & ANSWER:
            if trouble == "noise":
                return garbled(frame)
            cable.plugged.clear()
            raise Unplugged
        if carries_steps(kind, frame):
            steps.append(frame)
        return frame

    with Cable(tmp_path / "tty", chip.address, break_after_the_first_steps) as cable:
        serial = {"retries": 2, "baudrate": 921600}
        rig = SerialRig(cable.path, steps=100, serial=serial)
        with pytest.MonkeyPatch.context() as patch:
            waits = []
            patch.setattr("time.sleep", waits.append)
            (episode,) = rig.run(make_job())
    assert words in rig.fault.message and not rig.fault.fatal
    assert episode.cause == "fault" and 0 < len(episode) < 100
    assert episode.observations[:, 1].tolist() == list(range(len(episode) + 1))
    assert "left to the device's watchdog" in caplog.text and max(waits) > 200


@pytest.mark.parametrize("moment", [START, FETCH])
def test_steps_made_while_the_cable_stays_out_past_the_retries_are_fetched(
    chip, tmp_path, caplog, moment
):
    def pull_once(kind, frame):
        if kind == ANSWER | moment and not caplog.records:
            cable.plugged.clear()
            raise Unplugged
        return frame

    def plug_in(record):
        wait_until(lambda: "AS" in chip.actuators, "the device's safe action")
        cable.plugged.set()
        wait_until(cable.path.exists, "the port")
        return True

    with Cable(tmp_path / "tty", chip.address, pull_once) as cable:
        caplog.handler.addFilter(plug_in)
        serial, safety = {"watchdog_seconds": 3, "retries": 0}, {"reset_timeout_seconds": 1e4}
        rig = SerialRig(cable.path, steps=1000, serial=serial, safety=safety)
        try:
            (episode,) = rig.run(make_job())
        finally:
            caplog.handler.removeFilter(plug_in)
    assert "as if unplugged" in rig.fault.message and "for the steps that it holds" in caplog.text
    assert episode.cause == "fault" and len(episode) == chip.actuators.count("A") >= 28


def test_a_cable_that_comes_back_in_time_loses_nothing(chip, tmp_path, caplog):
    def wobble(kind, frame):
        if carries_steps(kind, frame) and not pulled:
            pulled.append(True)
            raise Unplugged
        return frame

    pulled = []
    with Cable(tmp_path / "tty", chip.address, wobble) as cable:
        rig = SerialRig(cable.path, steps=100, serial={"timeout_seconds": 0.1, "retries": 1000})
        (episode,) = rig.run(make_job())
    assert pulled and (len(episode), episode.cause, rig.fault) == (100, "", None)


@pytest.mark.parametrize(
    ("moment", "words"),
    [(LOAD, "lost its policy or its limits"), (FETCH, "restarted in the middle of an episode")],
)
def test_a_device_that_restarts_is_noticed_and_does_not_run_without_limits(
    chip, probe, tmp_path, moment, words
):
    def restart(kind, frame):
        if kind == moment and cable.address != fresh:
            cable.address = fresh
            raise Unplugged
        return frame

    with emulated(probe) as fresh, Cable(tmp_path / "tty", chip.address, restart) as cable:
        rig = SerialRig(cable.path, serial={"timeout_seconds": 0.1, "retries": 1000})
        assert rig.run(make_job()) == []
    assert words in rig.fault.message


@pytest.mark.parametrize(
    ("steps", "parameters", "words"),
    [
        (1001, {}, "records up to 1000 steps; lower target.max_episode_steps"),
        (10, {"mood": 1}, "has no parameter mood; did you mean mode?"),
        (10, {"at": "noon"}, "the parameter at must be one number"),
    ],
)
def test_what_the_device_cannot_do_is_named(chip, steps, parameters, words):
    rig = SerialRig(chip.address, steps)
    assert rig.run(make_job(parameters=parameters)) == []
    assert words in rig.fault.message and "A" not in chip.actuators


def test_a_damaged_blob_is_refused_and_the_old_policy_stays(chip, tmp_path):
    (before,) = SerialRig(chip.address).run(make_job(policy_version=1))
    rig = SerialRig(chip.address)
    rig.pack = lambda policy: policy_blob(policy)[:200] + bytes(4) + policy_blob(policy)[204:]
    assert rig.run(make_job(policy_version=2)) == []
    assert "refuses LOAD: the policy's blob is damaged" in rig.fault.message
    with Cable(tmp_path / "tty", chip.address) as cable:
        (after,) = SerialRig(cable.path).run(make_job(policy_version=1))
    assert WRITE not in cable.kinds and np.array_equal(before.actions, after.actions)


def test_junk_and_senseless_requests_move_nothing(chip):
    rng = np.random.default_rng(0)
    with socket.create_connection(("127.0.0.1", urlsplit(chip.address).port)) as line:
        line.sendall(rng.bytes(1000) + END + bytes(1500) + END)
        unknown = struct.pack("<2I", 9, 5)
        line.sendall(END + unknown + struct.pack("<I", zlib.crc32(unknown)) + END)
        answers = b""
        while struct.pack("<3I", ANSWER | 9, 5, 3) not in answers:  # 3: LEXCI_UNSUPPORTED
            answers += line.recv(4096)
    link = SerialLine(SerialRig(chip.address).config.target.serial)
    odd = np.array([0, 1, 2, 256, 8191, 8192, 2**31, 2**32 - 1], "<u4")
    for kind in (LIMITS, WRITE, LOAD, START, FETCH) * 20:
        link.ask(kind, rng.choice(odd, rng.choice([0, 1, 2, 10, 12])).tobytes())
    link.close()
    assert chip.actuators == "S"
    assert len(SerialRig(chip.address).run(make_job())[0]) == 10


@pytest.mark.parametrize(
    ("port", "words"),
    [
        ("{folder}/ttyACM9", "ttyACM9: the port cannot be opened (No such file or directory)"),
        ("socket://{address}", "the port cannot be opened (Connection refused)"),
        ("sockt://{address}", "protocol 'sockt' not known"),
        ("loop://", "the port echoes what is sent"),
    ],
)
def test_a_wrong_port_is_named(tmp_path, port, words):
    port = port.format(folder=tmp_path, address=free_address())
    rig = SerialRig(port, serial={"timeout_seconds": 0.01, "baudrate": 921600})
    rig.run(make_job())
    assert rig.fault.usage and words in rig.fault.message
    assert "(tries: 4); check its port, baudrate and firmware" in rig.fault.message


def test_the_runtime_keeps_to_its_instructions_and_its_flash(pendulum):
    with Lab() as lab:
        result = benchmark.measure(lab, benchmark.Size())
    assert [figure for figure in result.figures if not figure.met] == []
    assert result["instructions for an inference"] > 2 * (3 * 64 + 64 * 64 + 64)
