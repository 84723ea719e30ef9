from contextlib import closing

from lexci.app.importing import import_episodes
from lexci.core.job import Upload
from lexci.storage.episodes import load_episodes
from lexci.storage.growing_dataset import GrowingDataset
from lexci.storage.records import EPISODES, read_records
from tests.data.replay.test_frames import FRAME, JOB, SPEC, filmed
from tests.fixtures.samples import assert_same


def test_an_imported_episode_with_a_history_holds_each_frame_once(tmp_path):
    episode = filmed(20)
    with closing(GrowingDataset(tmp_path / "kept")) as dataset:
        dataset.add(SPEC, Upload(episode, JOB))
    import_episodes([tmp_path / "kept"], tmp_path / "imported")
    records = read_records(tmp_path / "imported/episodes/log.episodes", EPISODES)
    assert 23 < max(len(record.payload) for record in records) / FRAME < 24  # 2 are the history's
    assert_same(load_episodes(tmp_path / "imported"), [episode])
