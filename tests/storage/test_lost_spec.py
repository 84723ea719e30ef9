"""No step is lost with a file's spec, whatever the target."""

from contextlib import closing

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import lexci
from lexci.core.job import Upload
from lexci.data.postprocess.pipeline import Pipeline
from lexci.storage.episode_log import EpisodeLog
from lexci.storage.records import EPISODES, frame
from lexci.wire.codec import encode_upload
from lexci.wire.v1.storage_pb2 import EpisodeRecord
from tests.fixtures.samples import VALVES, box, make_job, make_spec, masked, random_episode


def without_spec(folder, spec, upload):
    record = EpisodeRecord(upload=encode_upload(upload, spec))
    (folder / "log.episodes").write_bytes(frame(EPISODES, record.SerializeToString()))
    return lexci.load_episodes(folder)


def test_an_episode_whose_batch_refers_to_a_history_of_frames_stays(tmp_path):
    spec, job = make_spec(box(16, 16, low=0, high=255, dtype=np.uint8), history=1), make_job()
    pixels = np.arange(7, dtype=np.uint8).repeat(256).reshape(7, 16, 16)
    episode = random_episode(spec, observations=pixels[1:], context=pixels[:-1].reshape(6, -1))
    [found] = without_spec(tmp_path, spec, Upload(episode, job, batch=Pipeline(spec)(episode, job)))
    with closing(EpisodeLog(tmp_path)) as log:  # as a resume reads it, before any minion has come
        for each in (found, log.read(0).episode):
            assert each.observations[:, 0, 0].tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(("space", "action"), [(Discrete(5), 3), (VALVES, [1, 0])], ids=str)
def test_an_episode_that_made_fewer_choices_than_its_mask_has_stays(tmp_path, space, action):
    spec = make_spec(masked(5), space)
    episode = random_episode(spec, actions=np.array([action] * 5), proposed_actions=None)
    [found] = without_spec(tmp_path, spec, Upload(episode, make_job()))
    assert found.actions.tolist() == [action] * 5
