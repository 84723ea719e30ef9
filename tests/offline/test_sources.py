"""MDF, Minari and RLlib, from files that lexci has not written."""

import base64
import json
import pickle  # noqa: TID251 (RLlib's packing is made of it)
import sys

import lz4.frame
import numpy as np
import pytest
from asammdf import MDF, Signal
from gymnasium.spaces import Box, Dict
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from lexci import LexciError
from lexci.offline.packed_arrays import unpack

MAP = {"observations": ["fast", "slow"], "actions": {"u": [0, 1e4]}, "reward": "u", "period": 0.1}


def channel(name, times, values=None, **options):
    """By default its value is the time of its sample."""
    times = np.asarray(times, float)
    return Signal(times if values is None else np.asarray(values), times, name=name, **options)


def measurement(path, *channels):
    with MDF(version="4.10") as mdf:
        for signal in channels:
            mdf.append([signal])
        return mdf.save(path / "bench.mf4", overwrite=True, compression=2)


@pytest.mark.parametrize("rate", [10, 50])
def test_each_step_has_the_last_sample_of_channels_at_other_rates(imported, tmp_path, rate):
    fast, slow = np.arange(90_000) / 100 - 0.003, np.arange(900)
    u = channel("U", np.arange(900 * rate) / rate)
    file = measurement(tmp_path, channel("fast", fast), channel("slow", slow), u)
    (episode,) = imported(file, **MAP)
    steps = np.arange(9000)
    assert np.allclose(episode.observations, np.c_[steps / 10 - 0.003, steps // 10], 0, 1e-9)
    assert np.allclose(episode.actions[:, 0], steps[:-1] / 10, 0, 1e-9)


def test_a_pulse_between_steps_and_a_dropout_end_episodes(imported, tmp_path, caplog):
    times = np.arange(200) / 100
    named = {"val_0": 0, "text_0": "fine", "val_1": 1, "text_1": "tripped"}
    file = measurement(
        tmp_path,
        channel("u", times[::10]),
        channel("slow", [0], np.array([7], np.uint8), conversion={"a": 0.5, "b": 1}),
        channel("fast", times, invalidation_bits=(times > 1.01) & (times < 1.49)),
        channel("trip", times, (np.arange(200) == 33).astype(np.uint8), conversion=named),
    )
    episodes = imported(file, **MAP, terminated="trip", outcome_row="next")
    spans = [(*e.observations[[0, -1], 0].round(1), e.terminated) for e in episodes]
    assert spans == [(0, 0.4, True), (0.5, 1.0, False), (1.5, 1.9, False)]
    assert episodes[0].observations[0, 1] == 4.5 and "no recent sample of fast" in caplog.text


def test_a_broken_measurement_is_refused_with_its_place(imported, tmp_path, monkeypatch):
    times = np.arange(9) / 10
    hole = channel("slow", times, np.where(times == 0.3, np.nan, 0))
    file = measurement(tmp_path, channel("u", times), channel("fast", times), hole)
    with pytest.raises(LexciError, match=r"bench.mf4, at 0.3 s, channel slow: has no finite"):
        imported(file, **MAP)
    with pytest.raises(LexciError, match="no channel fats; did you mean fast"):
        imported(file, **MAP | {"reward": "fats"})
    with pytest.raises(LexciError, match="needs --map"):
        imported(file)
    file.write_bytes(file.read_bytes()[:400])
    with pytest.raises(LexciError, match=r"bench\.mf4"):
        imported(file, **MAP)
    monkeypatch.setitem(sys.modules, "asammdf", None)
    with pytest.raises(LexciError, match=r"pip install '.\[mdf\]'"):
        imported(file, **MAP)


def test_a_minari_dataset_needs_a_map_only_for_bounds_that_it_lacks(imported, tmp_path):
    space = Dict({"arm": Dict({"angle": Box(-9, 9, (1,))})})
    storage = MinariStorage.new(tmp_path / "data", space, Box(-np.inf, np.inf, (1,)))
    buffer = EpisodeBuffer(
        observations={"arm": {"angle": np.float32([[1], [2], [3]])}},
        actions=np.float32([[0.5], [4]]),
        rewards=[1.0, 2.0],
        terminations=[False, True],
        truncations=[False, False],
        infos={"is_success": np.array([0, 0, 1]), "word": ["a", "b", "c"]},
    )
    storage.update_episodes([buffer])
    with pytest.raises(LexciError, match="no finite bounds"):
        imported(tmp_path / "data")
    (episode,) = imported(tmp_path / "data", actions={"torque": [-2, 2]})
    assert episode.observations["arm/angle"].tolist() == [[1], [2], [3]] and episode.terminated
    assert episode.actions.tolist() == [[0.5], [2]] and episode.proposed_actions[1] == 4
    assert {name: values.tolist() for name, values in episode.aux.items()} == {"is_success": [0, 1]}

    (tmp_path / "data/metadata.json").write_text('{"env_spec": "{}", "data_format": "hdf5"}')
    with pytest.raises(LexciError, match="does not state the observation and action spaces"):
        imported(tmp_path / "data")


def pack(value, protocol=5):
    return base64.b64encode(lz4.frame.compress(pickle.dumps(value, protocol))).decode()


def batch(ids, obs, **columns):
    obs = np.float32(obs)[:, None]
    plain = {"rewards": obs[:, 0].tolist(), "actions": [[0.5]] * len(ids), "eps_id": ids}
    data = {"type": "SampleBatch", "obs": pack(obs), "new_obs": pack(obs + 1), **plain, **columns}
    return json.dumps(data) + "\n"


def test_rllib_episodes_are_joined_across_lines_and_made_physical(imported):
    no = [False] * 3
    lines = batch([7, 7, 8], [0, 1, 10], terminateds=no, truncateds=no, action_logp=[-1, -2, -3])
    last = batch(
        [8, 7], [11, 2], terminateds=[False, True], actions=[[0], [-3]], action_logp=[-4, -5]
    )
    lines += json.dumps({"type": "MultiAgentBatch", "policy_batches": {"p": json.loads(last)}})
    with pytest.raises(LexciError, match="normalized_actions is missing"):
        imported(lines, actions={"u": [0, 4]})
    episodes = imported(lines, actions={"u": [0, 4]}, normalized_actions=True)
    seven, eight = sorted(episodes, key=lambda e: e.rewards[0])
    assert seven.observations.ravel().tolist() == [0, 1, 2, 3] and seven.terminated
    assert eight.observations.ravel().tolist() == [10, 11, 12] and eight.truncated
    assert seven.actions.ravel().tolist() == [3, 3, 0] and seven.proposed_actions[2] == -4
    assert seven.interventions.tolist() == [0, 0, 1]
    assert seven.log_likelihoods == pytest.approx(np.array([-1, -2, -5]) - np.log(2))


def test_sample_batches_may_come_as_an_indented_list(imported):
    batches = [json.loads(batch([1], [step], dones=[step])) for step in range(2)]
    (episode,) = imported(json.dumps(batches, indent=2).encode("utf-16"), actions={"u": [-1, 1]})
    assert episode.rewards.tolist() == [0, 1] and episode.terminated


def test_rllibs_dones_are_truncations_at_the_time_limit(imported, caplog):
    lines = batch([1, 1, 2], [0, 1, 5], dones=[False, True, True], action_logp=[0, 0, 0])
    episodes = imported(lines, actions={"u": [-1, 1]}, max_episode_steps=2)
    assert [(e.terminated, e.log_likelihoods) for e in episodes] == [(False, None), (True, None)]
    assert not caplog.text
    imported(lines, actions={"u": [-1, 1]})
    assert "2 episodes count as terminated" in caplog.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (batch([1, 1], [1, 5], dones=[0, 0]), "line 2, row 2, column obs: is not the new_obs"),
        (
            batch([1], [1], dones=[0], rewards=[None]),
            "line 2, row 1, column rewards: has no finite",
        ),
        (batch([1], [1], dones=[0], actions=[[1, 2]]), "line 2, column actions: needs 1 number"),
        (batch([1], [1]), "line 2, column dones: is missing"),
        ('{"type": "Sam', "line 2: broken JSON"),
    ],
    ids=range(5),
)
def test_a_broken_sample_batch_is_refused_with_its_place(imported, line, message):
    with pytest.raises(LexciError, match=message):
        imported(batch([1], [0], dones=[0]) + line, actions={"u": [-1, 1]})


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("shape", [(5,), (300, 3), (2, 3, 4), (2, 1, 3, 2), (70_000, 1)])
def test_packed_arrays_equal_the_originals(protocol, shape):
    values = np.random.default_rng(0).normal(size=shape) * 99
    for array in (values, np.asfortranarray(values), values.astype(">f4"), values.astype("i2")):
        assert np.array_equal(unpack(pack(array, protocol)), array)


def test_a_packed_column_runs_no_code(tmp_path):
    class Opener:
        def __reduce__(self):
            return open, (str(tmp_path / "opened"), "w")

    for value in (Opener(), np.array([Opener()]), {"a": np.zeros(2)}):
        with pytest.raises(LexciError, match="no plain array"):
            unpack(pack(value))
    assert not (tmp_path / "opened").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"obs": [' + "0, " * 40_000, "a batch has more than 100,000 characters"),
        ('{\n"obs": [' + "0,\n" * 40_000, "a batch has more than 100,000 characters"),
        ('{"obs": ' + "[" * 90_000, "broken JSON"),
        ('{"obs": ' + "1" * 5000 + "}", "broken JSON"),
    ],
    ids=["line", "indented", "deep", "digits"],
)
def test_json_past_the_limits_is_refused(imported, monkeypatch, content, message):
    monkeypatch.setattr("lexci.core.limits.JSON_LINE_CHARACTERS", 100_000)
    with pytest.raises(LexciError, match=f"line 1: {message}"):
        imported(content, actions={"u": [-1, 1]})
