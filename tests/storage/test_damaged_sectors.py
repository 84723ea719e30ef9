"""Any one sector is zeroed or garbled. Only the uploads that lie in it may be lost."""

import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import lexci
from lexci.app.importing import import_episodes
from lexci.master.persistence.recordings import PREFILL, Recordings
from lexci.minion.link.spool import Spool
from lexci.report.survey import Survey
from lexci.storage import records
from lexci.storage.episode_log import EpisodeLog
from lexci.storage.episodes import (
    episode_file,
    parse_record,
    read_uploads,
    spec_record,
    upload_record,
)
from lexci.storage.records import EPISODES, frame, read_records
from lexci.wire.codec import encode_upload
from tests.fixtures.samples import OBSERVATION_SPACES, assert_same, box, make_spec, make_upload
from tests.processes import ROOT

SPECS = {
    "small": make_spec(),
    "with history": make_spec(OBSERVATION_SPACES["dict"], history=1),
    "larger than a sector": make_spec(box(300, dtype=np.float32)),
}


@pytest.fixture(autouse=True)
def no_syncs(monkeypatch):
    monkeypatch.setattr(records, "_sync", lambda _: None)
    monkeypatch.setattr("os.fsync", lambda _: None)


@pytest.fixture(params=SPECS)
def spec(request):
    return SPECS[request.param]


def uploads_for(spec, count=8):
    return [make_upload(spec, seed) for seed in range(count if spec.input_size < 100 else 2)]


def damages(path, most=40):
    """Damages the file in one sector after another, and gives the untouched uploads' ids."""
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    messages = ((r, parse_record(r.payload)) for r in read_records(path, EPISODES))
    places = [(m.upload.episode.id, r.offset, r.end) for r, m in messages if m.HasField("upload")]
    for size in (512, 4096):
        starts = np.arange(0, len(whole), size)
        for start in [*starts[: most // 2], *rng.permutation(starts[most // 2 :])[: most // 2]]:
            stop = min(start + size, len(whole))
            for junk in (bytes(stop - start), rng.bytes(stop - start)):
                damaged = whole[:start] + junk + whole[stop:]
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(damaged)
                yield [id_ for id_, a, b in places if damaged[a:b] == whole[a:b]]


def ids(episodes):
    return [episode.id for episode in episodes]


def as_first_released(spec, uploads):
    payloads = [spec_record(spec)] * 2 + [*map(upload_record, uploads)]
    return b"".join(frame(EPISODES, payload) for payload in payloads)


def test_a_log_is_read_and_appended_to_and_keeps_what_is_set_aside(tmp_path, spec):
    *uploads, new = uploads_for(spec, 9)
    with closing(EpisodeLog(tmp_path)) as log:
        log.begin(spec)
        for upload in uploads:
            log.append(encode_upload(upload))
        log.set_aside(["episode-1"], "a loose sensor")
        new = replace(new, episode=replace(new.episode, id="new"))
    for left in damages(log.path):
        usable = [id_ for id_ in left if id_ != "episode-1"]
        assert ids(lexci.load_episodes(log.path)) == usable
        assert Survey(log.path).unreadable == 0
        with closing(EpisodeLog(tmp_path)) as again:
            assert_same(again.spec, spec)
            again.append(encode_upload(new))
            found = filter(None, map(again.read, again.offsets()))
            assert ids(upload.episode for upload in found) == [*usable, "new"]


@pytest.mark.parametrize("kind", ["dataset", "recordings", "spool entry"])
def test_other_episode_files_keep_their_spec(tmp_path, spec, kind):
    uploads, path = uploads_for(spec), tmp_path / "entry.episodes"
    path.write_bytes(episode_file(spec, uploads[:1] if kind == "spool entry" else uploads))
    if kind == "dataset":
        import_episodes([path], tmp_path / "data")
        path = tmp_path / "data/episodes/log.episodes"
    elif kind == "recordings":
        Recordings(tmp_path).save(spec, {PREFILL: uploads})
        (path,) = Recordings(tmp_path).files()
    for left in damages(path, 20):
        found = list(read_uploads(path))
        assert ids(upload.episode for _, upload in found) == left
        assert not any(spec.difference(its) for its, _ in found)


@pytest.mark.parametrize("released", [False, True])
def test_a_journal_gives_up_its_other_pieces(tmp_path, spec, released):
    uploads = uploads_for(spec)
    with closing(Spool(tmp_path)) as spool:
        journal = spool.tie("run", spec) / "journal"
        for upload in uploads:
            spool.journal(upload)
    if released:
        journal.write_bytes(as_first_released(spec, uploads))
    for left in damages(journal, 6):
        found = []
        with closing(Spool(tmp_path)) as spool:
            spool.tie("run", spec)
            while first := spool.first():
                found.append(first[1].episode)
                spool.remove(first[0])
        assert_same(found, [u.episode for u in uploads if u.episode.id in left])


def test_a_spool_whose_identity_is_zeroed_gets_a_new_one(tmp_path):
    (tmp_path / "identity").write_bytes(bytes(32))
    with closing(Spool(tmp_path)) as spool:
        assert spool.identity.isalnum()


def test_a_long_log_outlives_the_loss_of_its_first_third(tmp_path):
    spec = SPECS["larger than a sector"]
    with closing(EpisodeLog(tmp_path)) as log:
        log.begin(spec)
        for seed in range(30):
            log.append(encode_upload(make_upload(spec, seed)))
    whole = log.path.read_bytes()
    log.path.write_bytes(bytes(len(whole) // 3) + whole[len(whole) // 3 :])
    assert_same(next(read_uploads(log.path))[0], spec)


def test_a_released_file_that_has_no_spec_left_anywhere_gives_whole_episodes(tmp_path, spec):
    uploads, path = uploads_for(spec), tmp_path / "log.episodes"
    content, lost = as_first_released(spec, uploads), len(as_first_released(spec, []))
    path.write_bytes(bytes(lost) + content[lost:])
    assert_same(lexci.load_episodes(path), [upload.episode for upload in uploads])
    assert import_episodes([path], tmp_path / "data") == (len(uploads), 5 * len(uploads))
    inferred, _ = next(read_uploads(tmp_path / "data/episodes/log.episodes"))
    applied = np.concatenate([upload.episode.actions for upload in uploads])
    assert (inferred.action.low, inferred.action.high) == (applied.min(), applied.max())


@pytest.mark.parametrize("name", ["run", "dataset"])
def test_the_released_samples_lose_no_more(tmp_path, name):
    folder = shutil.copytree(ROOT / "tests/fixtures/stored/v1" / name, tmp_path / name)
    path = folder / "episodes/log.episodes"
    spec, _ = next(read_uploads(path))
    for left in damages(path, 12):
        assert ids(lexci.load_episodes(folder, include_set_aside=True)) == left
        assert name == "dataset" or not any(spec.difference(s) for s, _ in read_uploads(path))


@pytest.mark.posix
def test_a_released_run_resumes_and_its_log_has_the_spec_again(tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/stored/v1/run", tmp_path / "run")
    path = run / "episodes/log.episodes"
    spec, _ = next(read_uploads(path))
    path.write_bytes(bytes(4096) + path.read_bytes()[4096:])
    left = ids(lexci.load_episodes(run))
    assert (
        lexci.train(run / "config.yaml", resume=True, overrides={"stop.steps": 25})["steps"] == 25
    )
    alone = shutil.copy(path, tmp_path)
    assert left == ids(lexci.load_episodes(alone))[: len(left)] != []
    assert_same(next(read_uploads(tmp_path / "log.episodes"))[0], spec)


@pytest.mark.posix
def test_a_run_resumes_with_what_is_left_of_its_recordings(tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/stored/v1/offline-run", tmp_path / "run")
    path = run / "recordings/prefill.episodes"
    path.write_bytes(bytes(4096) + path.read_bytes()[4096:])
    left = sum(map(len, lexci.load_episodes(run / "recordings")))
    summary = lexci.train(run / "config.yaml", resume=True, overrides={"stop.updates": 8})
    assert 0 < left == summary["recorded_steps"] < 30
    assert summary["updates"] == 8
