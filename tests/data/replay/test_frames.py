"""Replay memory and uploads hold each of a camera's frames once."""

import tracemalloc
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Dict

from lexci.config.replay import Replay
from lexci.core.batch import CONTEXT, NEXT_CONTEXT
from lexci.core.errors import DataError
from lexci.core.job import Relabelling, Upload
from lexci.core.joint import ACTING, ENDED, JointSpec
from lexci.core.loop_state import LoopState
from lexci.core.spec import Loop
from lexci.data.postprocess.agents import JointPipeline, postprocessed
from lexci.data.postprocess.pipeline import Pipeline, make_batch
from lexci.data.replay.buffer import ReplayBuffer
from lexci.data.replay.columns import lack_of_room
from lexci.data.replay.shifts import shifted, usual_reach
from lexci.learn.ensemble import EnsembleMemory
from lexci.storage.episode_log import EpisodeLog
from lexci.storage.episodes import load_episodes
from lexci.storage.growing_dataset import GrowingDataset
from lexci.storage.records import EPISODES, NewerFormatError, read_records
from lexci.wire import codec
from lexci.wire.tensors import encode_tensor
from tests.fixtures.samples import assert_same, box, make_job, make_spec, random_episode

SHAPE = (64, 64, 3)
FRAME = 64 * 64 * 3
SIGNALS = {name: box(1, dtype=np.float32) for name in ("achieved_goal", "desired_goal", "speed")}
SPEC = make_spec(Dict(image=box(*SHAPE, low=0, high=255, dtype=np.uint8), **SIGNALS), history=2)
JOB = make_job(gamma=0.9, n_step=3, relabelling=Relabelling("future", 2))
PIPELINE = Pipeline(SPEC, lambda achieved, goals, _: (-abs(achieved - goals)[:, 0], None))


def filmed(steps, seed=0, spec=SPEC, image="image"):
    """With the context that a minion would have recorded."""
    episode, state, inputs = random_episode(spec, steps, seed), LoopState(spec), []
    pixels = np.random.default_rng(seed).integers(256, size=(steps + 1, *SHAPE), dtype=np.uint8)
    episode.observations[image] = pixels
    for flat in spec.flatten(episode.observations):
        inputs.append(state.input(flat))
        state.advance(flat, np.zeros(1))
    return replace(episode, context=np.array(inputs)[:, spec.observation_size :])


def batch_of(episode):
    return make_batch(episode, SPEC, 0.9, 3, PIPELINE(episode, JOB), places=True)


def frames_kept_by(action):
    """All memory that it leaves allocated, and its peak, in frames."""
    tracemalloc.start()
    try:
        action()
        return np.divide(tracemalloc.get_traced_memory(), FRAME)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("settings", [{"prioritized": True}, {"unit": "sequences"}])
def test_copies_histories_fragments_and_demonstrations_share_their_frames(settings):
    buffer = ReplayBuffer(SPEC, Replay(capacity=90, demonstration_share=0.5, **settings))
    episode = filmed(30)
    batches = [batch_of(episode.part(0, 10)), batch_of(episode.part(10, 30))]

    def fill():
        for batch in batches:
            buffer.add(batch)
        buffer.add(batches[0], demonstrated=True)

    assert 31 < frames_kept_by(fill)[0] < 35
    rows, last = buffer.steps.take(np.arange(30, 90)), batches[1]
    assert_same(rows["inputs"], SPEC.flatten(last.observations, last.extras[CONTEXT]))
    following = SPEC.flatten(last.next_observations, last.extras[NEXT_CONTEXT])
    assert_same(rows["next_inputs"], following)


def test_a_frame_goes_with_the_last_row_that_shows_it():
    buffer = ReplayBuffer(SPEC, Replay(capacity=30))
    batches = [batch_of(filmed(10, seed)) for seed in range(4)]
    assert 11 < frames_kept_by(lambda: [buffer.add(batch) for batch in batches])[0] < 14


def test_frames_that_the_target_stacks_itself_are_stored_once():
    spec = make_spec(box(3, 64, 64, low=0, high=255, dtype=np.uint8))
    planes = np.random.default_rng(0).integers(256, size=(33, 64, 64), dtype=np.uint8)
    stacks = np.stack([planes[step : step + 3] for step in range(31)])
    batch = make_batch(random_episode(spec, 30, observations=stacks), spec, 0.9)
    buffer = ReplayBuffer(spec, Replay(capacity=30))
    assert 11 < frames_kept_by(lambda: buffer.add(batch))[0] < 14
    np.testing.assert_array_equal(
        buffer.steps.take(np.arange(30))["inputs"], stacks[:-1].reshape(30, -1)
    )


def test_an_ensemble_refills_one_batch_at_a_time_and_shares_the_frames():
    buffers = [ReplayBuffer(SPEC, Replay(capacity=150)) for _ in range(2)]
    memory, sizes = EnsembleMemory(buffers, 0.5, seed=0), []

    def batches():
        for seed in range(3):
            yield batch_of(filmed(10, seed))
            sizes.append([len(buffer) for buffer in buffers])

    assert 33 < frames_kept_by(lambda: memory.refill(batches(), 90, None))[0] < 39
    assert sizes == [[30, 30], [60, 60], [90, 90]]


def test_a_capacity_is_refused_only_for_frames_that_the_run_can_reach():
    large = make_spec(box(1000, 1000, 3, low=0, high=255, dtype=np.uint8))
    assert lack_of_room(large, 10**8, steps=10) is None
    assert "takes 300,000 GB" in lack_of_room(large, 10**8, steps=None)


def test_an_upload_holds_each_frame_once_and_comes_back_as_it_was():
    fragment = filmed(30).part(5, 25)
    upload = Upload(fragment, JOB, batch=PIPELINE(fragment, JOB))
    message = codec.encode_upload(upload, SPEC)
    assert 23 < message.ByteSize() / FRAME < 24  # with two from before its first step
    assert_same(codec.decode_upload(message, SPEC), upload)


def test_the_batch_of_an_agent_with_a_history_adds_no_frame_to_an_upload():
    agents = {"valve": make_spec(), "arm": replace(SPEC, loop=Loop())}
    spec = replace(JointSpec.of(agents), loop=SPEC.loop)
    episode = filmed(10, spec=spec, image="arm/image")
    episode.observations[ENDED][:] = ACTING
    episode.aux.update({f"{agent}/reward": episode.rewards for agent in agents})
    pipelines = {agent: replace(PIPELINE, spec=spec.parts[agent].spec) for agent in agents}
    job = make_job(agents={"valve": make_job(), "arm": JOB})
    upload = postprocessed(Upload(episode, job), JointPipeline(spec, agents=pipelines))
    message = codec.encode_upload(upload, spec)
    assert 13 < message.ByteSize() / FRAME < 14
    assert_same(codec.decode_upload(message, spec), upload)


def test_a_dataset_holds_each_frame_once(tmp_path):
    episode = filmed(20)
    with closing(GrowingDataset(tmp_path)) as dataset:
        dataset.add(SPEC, Upload(episode, JOB))
    records = read_records(tmp_path / "episodes/log.episodes", EPISODES)
    assert 23 < max(len(record.payload) for record in records) / FRAME < 24
    assert_same(load_episodes(tmp_path), [episode])


def test_frames_that_a_users_step_has_changed_are_sent_whole():
    episode = filmed(4)
    batch = PIPELINE(episode, JOB)
    batch.observations["image"][2, 0, 0, 0] ^= 1
    episode.context[3, 100] = 255 - episode.context[3, 100]
    upload = Upload(episode, JOB, batch=batch)
    assert_same(codec.decode_upload(codec.encode_upload(upload, SPEC), SPEC), upload)


@pytest.mark.parametrize(
    ("field", "values", "problem"),
    [
        ("batch.observation_rows", np.int32([0, 5]), "rows of image that the episode does not"),
        ("batch.observation_rows", np.zeros(30_000, np.uint8), "the limit is 256 MiB"),
        ("episode.earlier_frames", np.zeros((1, *SHAPE), np.uint8), "do not fit the spec"),
    ],
)
def test_references_to_frames_are_checked(field, values, problem):
    episode = filmed(4)
    message = codec.encode_upload(Upload(episode, JOB, batch=PIPELINE(episode, JOB)), SPEC)
    part, name = field.split(".")
    getattr(getattr(message, part), name)["image"].CopyFrom(encode_tensor(values))
    with pytest.raises(DataError, match=problem):
        codec.decode_upload(message, SPEC)


def test_an_older_reader_refuses_a_log_with_such_an_upload(tmp_path):
    log, upload = EpisodeLog(tmp_path), Upload(filmed(4), JOB)
    log.begin(SPEC)
    assert_same(log.read(log.append(codec.encode_upload(upload, SPEC))), upload)
    log.close()
    with pytest.raises(NewerFormatError):
        list(read_records(log.path, EPISODES._replace(newest=2)))


def test_a_shift_moves_all_channels_alike_and_repeats_the_edge():
    images = np.random.default_rng(0).integers(256, size=(25, 5, 7, 3), dtype=np.uint8)
    moves = np.array([(down, right) for down in range(-2, 3) for right in range(-2, 3)])
    found = shifted(images, 2, (moves + 2.5) / 5)
    for image, (down, right), moved in zip(images, moves, found, strict=True):
        rows, columns = np.clip(np.arange(5) + down, 0, 4), np.clip(np.arange(7) + right, 0, 6)
        np.testing.assert_array_equal(moved, image[rows][:, columns])


def test_tiny_images_are_not_shifted():
    assert [usual_reach(*sides) for sides in ((12, 12), (8, 200), (48, 64), (84, 84))] == [
        0,
        0,
        2,
        4,
    ]
