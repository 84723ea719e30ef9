"""The gateway on a real socket, with the test in the place of the schedule."""

import contextlib
import errno
import json
import math
import socket
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from lexci.config.loader import Override, dump_config, load_config
from lexci.core.errors import UsageError
from lexci.core.job import Finish, JobKey
from lexci.core.layers import Dense
from lexci.export.stand_in import stand_in
from lexci.legacy import gateway, session
from lexci.legacy.admission import gateway_spec
from lexci.legacy.csv_files import CsvFiles
from lexci.master.observers import Outcome
from lexci.master.scheduling.board import Board
from lexci.master.scheduling.jobs import JobMaker
from lexci.master.scheduling.progress import Progress
from lexci.master.serving.intake import Intake
from lexci.master.serving.roster import Roster
from lexci.master.trainer import batch_of
from lexci.storage.episode_log import EpisodeLog
from tests.processes import PATIENCE, wait_until

pytest.importorskip("tflite_micro")
from benchmarks.programs.legacy_minion import Link, Network, frame

NAME = "lexci2-127.0.0.1"
BOUNDS = {"observation_low": 100, "observation_high": 300, "action_low": 10, "action_high": 30}


class Rig:
    def __init__(self, folder, stack, legacy=BOUNDS, **sections):
        legacy = {"listen": "127.0.0.1:0", "observation_size": 1, "action_size": 1, **legacy}
        validation = {"every_steps": 10, "episodes": 2}
        self.config = config = load_config({"legacy": legacy, "validation": validation, **sections})
        self.spec, self.board, self._stack = gateway_spec(config), Board(), stack
        self.log, self.roster = EpisodeLog(folder / "episodes"), Roster(self.board)
        stack.callback(self.log.close)
        self.intake = Intake(config, self.log, self.board, self.roster)
        self.intake.settle_spec(self.spec)
        policy = stand_in(self.spec, config.algorithm)
        heads = {
            name: Dense(
                head.weight, np.linspace(0.5, -1, head.bias.size, dtype="f4"), head.activation
            )
            for name, head in policy.heads.items()
        }
        self.policy, self.jobs = policy.replace(version=7, heads=heads), JobMaker(config)
        self.gateway = gateway.Gateway(config, folder, insecure=False)
        stack.callback(self.gateway.close)
        self.gateway.serve(self.spec, self.board, self.intake, self.roster, lambda: 3)

    def connect(self):
        link = Link(str(self.gateway.address), PATIENCE)
        self._stack.callback(link.close)
        return link

    def post(self, slot=0):
        job = self.jobs.training(JobKey("training", 3, slot), self.policy, 0, None)
        self.board.post([replace(job, share=5)])

    def asked(self):
        self.post()
        return (link := self.connect()), link.command()

    def uploads(self, count):
        wait_until(lambda: len(self.log.offsets()) >= count, "the episodes")
        assert len(self.log.offsets()) == count
        return [self.log.read(offset) for offset in self.log.offsets()]

    def seated(self, *names):
        wait_until(lambda: self.board.running_jobs().keys() == set(names), "the minions")


@pytest.fixture
def rig(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **sections: Rig(tmp_path, stack, *arguments, **sections)


def step(obs=0.0, new_obs=0.0, action=0.0, reward=1.0, done=False, t=None, **aux):
    fields = {"obs": [obs], "action": [action], "new_obs": [new_obs], "reward": reward}
    return {**fields, "done": done, "t": t, "aux_data": aux}


def episode(*steps):
    return {"agent_id": "a", "exps": list(steps or [step()])}


def test_a_job_goes_out_as_a_command_and_its_episodes_are_stored_in_physical_units(rig):
    nested = {"gains": {"p": [1, 2]}, "render": False}
    rig = rig({**BOUNDS, "nn_size": 30_000, "minion_params": nested}, parameters={"load": 2})
    link, command = rig.asked()
    content = bytes(command.pop("nn_bytes"))
    assert (len(content), Network(content)([0.0]).tolist()) == (30_000, [0.5])
    assert command == {
        "id": command["id"],
        "cmd": "perform_training_run",
        "cycle_no": 3,
        "num_experiences": 5,
        "minion_params": {**nested, "load": 2},
    }
    first = step(-1, 0.5, math.atanh(0.5), 2, t=0.0, volts=[1, 2], note="text")
    second = step(0.5, 1, -40, 3, done=True, t=0.1, late=True)
    link.reply(command, [episode(first, second), {"agent_id": "a", "exps": []}, episode()])
    ended, cut = (upload.episode for upload in rig.uploads(2))
    assert ended.observations.tolist() == [[100], [250], [300]]
    assert (ended.actions.tolist(), ended.rewards.tolist()) == ([[25], [10]], [2, 3])
    assert ended.draws.tolist() == [[math.atanh(0.5)], [-40]]
    aux = {"t": [0, 0.1], "volts": [[1, 2], [np.nan] * 2], "late": [np.nan, 1]}
    np.testing.assert_equal(ended.aux, aux)
    assert [(e.terminated, e.truncated) for e in (ended, cut)] == [(True, False), (False, True)]
    assert (cut.minion, cut.source, cut.policy_version) == (NAME, "lexci2", 7)
    assert [upload.completes_job for upload in rig.uploads(2)] == [False, True]


def test_numbers_that_a_minion_has_sent_as_text_are_kept(rig):
    rig = rig()
    link, command = rig.asked()
    first = step(t=0.5)
    first["aux_data"] = {"volts": "1.5", "warm": "True", "gear": "1", "t": 9, "lexci2.done": 1}
    link.reply(command, [episode(first, step(t=0.75, volts=2, warm="False", gear="N"))])
    aux = {name: values.tolist() for name, values in rig.uploads(1)[0].episode.aux.items()}
    assert aux == {"t": [0.5, 0.75], "volts": [1.5, 2], "warm": [True, False]}


def test_sac_is_sent_as_ddpg_is(rig):
    _, command = rig(algorithm={"name": "sac"}).asked()
    assert Network(bytes(command["nn_bytes"]))([0.0]).tolist() == [0.5]


def test_ppo_gets_the_likelihood_of_the_raw_action_even_where_its_tanh_is_rounded_to_one(rig):
    rig = rig(algorithm={"name": "ppo"})
    link, command = rig.asked()
    mean, log_sigma = Network(bytes(command["nn_bytes"]))([0.0])
    raw = np.array([-0.3, 12.0])
    link.reply(command, [episode(*(step(action=u) for u in raw))])
    stored = rig.uploads(1)[0].episode
    expected = norm.logpdf(raw, mean, math.exp(log_sigma)) - np.log(10 / np.cosh(raw) ** 2)
    np.testing.assert_allclose(stored.log_likelihoods, expected, rtol=1e-6)
    assert (stored.actions[1], stored.set_aside) == (30, "")


def test_a_discrete_action_is_a_list_of_one_and_one_that_is_no_choice_is_set_aside(rig):
    rig = rig({"discrete": True, "action_size": 3}, algorithm={"name": "ppo"})
    link, command = rig.asked()
    weights = np.exp(Network(bytes(command["nn_bytes"]))([0.0]))
    link.reply(command, [episode(step(action=u)) for u in (1.5, 3, -7, math.nan, 2)])
    *bad, good = (upload.episode for upload in rig.uploads(5))
    assert ["no choice" in episode.set_aside for episode in bad] == [True, True, True, False]
    assert "not finite" in bad[-1].set_aside
    assert (good.actions.tolist(), good.set_aside) == ([2], "")
    np.testing.assert_allclose(np.exp(good.log_likelihoods), weights[2] / weights.sum(), rtol=1e-6)


def test_no_transition_spans_a_gap_where_the_minion_has_left_experiences_out(rig, tmp_path, caplog):
    rig = rig(algorithm={"gamma": 0.5}, postprocess={"n_step": 2})
    link, command = rig.asked()
    steps = step(0, 0.25), step(0.25, 0.5, reward=2), step(-1, 1, reward=4, done=True), step(1, 0)
    link.reply(command, [episode(*steps)])
    (upload,) = rig.uploads(1)
    batch = batch_of(upload, rig.spec, rig.config)
    assert batch.observations[:, 0].tolist() == [200, 225, 100, 300]
    assert batch.next_observations[:, 0].tolist() == [250, 250, 300, 200]
    assert (batch.rewards.tolist(), batch.discounts.tolist()) == ([2, 2, 4, 1], [0.25, 0.5, 0, 0.5])
    assert upload.episode.total_reward == 8
    wait_until(lambda: "not the new_obs before it" in caplog.text, "the warning")

    files = CsvFiles(rig.config, rig.spec, tmp_path)
    files.begin(Progress())
    files.observe(Outcome("validation", {}, lambda: [upload.episode]))
    assert (
        tmp_path / "lexci2/Validation_Data/Cycle_0_ValidationData_1.csv"
    ).read_text().split() == [
        "obs[0];action[0];new_obs[0];reward;done",
        "0.0;0.0;0.25;1.0;False",
        "0.25;0.0;0.5;2.0;False",
        "-1.0;0.0;1.0;4.0;True",
        "1.0;0.0;0.0;1.0;False",
    ]


def test_each_episode_of_a_validation_reply_answers_a_slot_so_the_bench_runs_no_more(rig):
    rig = rig()
    rig.board.post(rig.jobs.validation(rig.policy, slot) for slot in range(2))
    rig.post()
    link = rig.connect()
    command = link.command()
    assert (command["cmd"], "num_experiences" in command) == ("perform_validation_run", False)
    link.reply(command, [episode(), episode()])
    assert [u.job.key for u in rig.uploads(2)] == [("validation", 7, 0), ("validation", 7, 1)]
    assert link.command()["cmd"] == "perform_training_run"


def reply(command, cycle):
    return frame({"ref": command["id"], "cycle_json": json.dumps(cycle)})


def framed(text):
    return b"\1" + (len(text) + 22).to_bytes(4, "big") + bytes(16) + text + b"\0"


BAD = {
    "begins with 0x01": lambda c: b"GET / HTTP/1.1\r\n\r\n",
    "has 4,294,967,295 bytes": lambda c: b"\1" + b"\xff" * 20,
    "has 0 bytes": lambda c: b"\1" + bytes(20),
    "does not end with 0x00": lambda c: reply(c, [episode()])[:-1] + b"\7",
    "ended within a frame": lambda c: reply(c, [episode()])[:-9],
    "a frame holds no JSON": lambda c: framed(b"\xff{"),
    "recursion": lambda c: framed(b"[" * 100_000),
    "needs cycle_json": lambda c: frame({"ref": c["id"], "cycle_json": [episode()]}),
    "ref is not the id": lambda c: reply({"id": 1}, [episode()]),
    "no list of episodes": lambda c: reply(c, episode()),
    "exps is no list": lambda c: reply(c, [3]),
    "has no reward": lambda c: reply(c, [episode({k: v for k, v in step().items() if v != 1})]),
    "obs has 2 values": lambda c: reply(c, [episode(step() | {"obs": [0, 0]})]),
    "not as many numbers": lambda c: reply(c, [episode(step(action="left"))]),
    "no episode that can be used": lambda c: reply(c, []),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_frame_drops_that_connection_alone_and_another_minion_gets_the_job(rig, message):
    rig = rig()
    bad, command = rig.asked()
    good = rig.connect()
    rig.seated(NAME, f"{NAME}-2")
    bad.socket.sendall(BAD[message](command))
    with contextlib.suppress(OSError):
        bad.socket.shutdown(socket.SHUT_WR)
    assert bad.command() is None
    good.reply(good.command(), [episode()])
    assert rig.uploads(1)[0].episode.minion == f"{NAME}-2"
    wait_until(lambda: message in rig.roster.rows("")[0].last_error, message)


def test_a_minion_without_a_command_may_send_only_heartbeats(rig):
    link = rig().connect()
    link.socket.sendall(frame({}) + b"\1" + (2000).to_bytes(4, "big") + bytes(16))
    assert link.command() is None


def test_sound_episodes_are_stored_beside_bad_ones_and_the_reply_is_kept(rig, tmp_path):
    rig = rig()
    link, command = rig.asked()
    bad = step(obs=math.nan), step(action=math.inf), step(new_obs=math.nan)
    cycle = [*(episode(first, step()) for first in bad), episode(), {"exps": 1}]
    link.reply(command, cycle)
    assert [bool(u.episode.set_aside) for u in rig.uploads(4)] == [True, True, True, False]
    rig.post(1)
    assert link.command()
    (kept,) = (tmp_path / "refused_replies").iterdir()
    assert json.loads(kept.read_text())["cycle_json"] == json.dumps(cycle)


def test_a_reply_may_come_a_byte_at_a_time_between_heartbeats_and_just_before_a_hang_up(rig):
    rig = rig()
    link, command = rig.asked()
    link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    for byte in frame({}) + reply(command, [episode(), episode()]) + frame({}):
        link.socket.sendall(bytes([byte]))
    link.close()
    rig.uploads(2)


def test_a_reply_waits_for_a_full_disk_even_if_its_minion_has_gone(rig, monkeypatch):
    rig = rig()
    link, command = rig.asked()
    monkeypatch.setattr(session, "_RETRY_SECONDS", 0.01)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as disk:
        disk.setattr(rig.log, "append", full)
        link.reply(command, [episode(), episode()])
        link.close()
        wait_until(lambda: rig.intake.trouble)
    rig.uploads(2)


def test_an_idle_link_gets_heartbeats(rig, monkeypatch):
    monkeypatch.setattr(session, "HEARTBEAT_SECONDS", 0.01)
    link = rig().connect()
    assert [link.receive()[1] for _ in range(3)] == [{}] * 3


@pytest.mark.parametrize("limit", ["silent for", "job_timeout_seconds"])
def test_a_minion_that_falls_silent_or_overruns_is_dropped(rig, monkeypatch, limit):
    if limit == "silent for":
        monkeypatch.setattr(session, "SILENCE_SECONDS", 0.05)
    rig = rig({} if limit == "silent for" else {"job_timeout_seconds": 0.05})
    rig.post()
    rig.connect()
    wait_until(lambda: any(limit in row.last_error for row in rig.roster.rows("")))
    rig.seated()


def test_connections_beyond_the_limit_are_refused(rig, monkeypatch):
    monkeypatch.setattr(gateway, "MINIONS", 1)
    rig = rig()
    rig.asked()
    assert rig.connect().command() is None


def test_the_end_of_the_run_hangs_up_on_idle_minions_and_waits_for_a_busy_ones_reply(rig):
    rig = rig()
    busy, command = rig.asked()
    idle = rig.connect()
    rig.seated(NAME, f"{NAME}-2")
    rig.board.finish(Finish("over"))
    assert idle.command() is None and rig.connect().command() is None
    assert rig.gateway.leaving_seconds() == 3600
    busy.reply(command, [episode()])
    assert busy.command() is None
    rig.uploads(1)


def test_a_minion_that_is_stopped_alone_keeps_its_connection_so_it_cannot_come_back(
    rig, monkeypatch
):
    monkeypatch.setattr(session, "HEARTBEAT_SECONDS", 0.01)
    rig = rig()
    link, command = rig.asked()
    rig.board.finish(Finish("enough"), NAME)
    link.reply(command, [episode()])
    rig.uploads(1)
    rig.seated()
    rig.post(1)
    rig.connect().command()
    assert [link.receive()[1] for _ in range(3)] == [{}] * 3


def test_a_paused_minion_cannot_escape_by_connecting_again(rig):
    rig = rig()
    rig.board.pause(True, NAME)
    rig.post()
    _, again = rig.connect(), rig.connect()
    rig.seated(NAME, f"{NAME}-2")
    assert rig.board.pauses() == [NAME, f"{NAME}-2"]
    rig.board.pause(False, f"{NAME}-2")
    assert again.command()


def test_its_minions_never_get_the_presets_novelty_bonus_unasked(tmp_path):
    legacy = {"listen": "127.0.0.1:0", "observation_size": 1, "action_size": 1}
    stated = {"target": {"gymnasium": "A-v0"}, "algorithm": {"preset": "efficient"}}
    assert not load_config(stated | {"legacy": legacy}).algorithm.novelty_bonus
    simulated, file = load_config(stated | {"validation": None}), tmp_path / "config.yaml"
    file.write_text(dump_config(simulated))
    resumed = load_config(file, [Override("legacy", legacy, "--set")])
    resumed.disown_defaults(simulated.unstated_for_hardware(), file)
    with pytest.raises(UsageError, match=r"hardware, so state algorithm\.novelty_bonus"):
        gateway_spec(resumed)
