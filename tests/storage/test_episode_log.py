from contextlib import closing

import pytest

from lexci import load_episodes
from lexci.storage import records
from lexci.storage.episode_log import EpisodeLog
from lexci.storage.records import EPISODES, NewerFormatError, frame
from lexci.wire.codec import encode_spec, encode_upload
from lexci.wire.v1.storage_pb2 import EpisodeRecord, SetAside
from tests.fixtures.fuzzing import byte_mutants, message_mutants
from tests.fixtures.samples import assert_same, make_spec, make_upload

SPEC = make_spec()
UPLOADS = [make_upload(SPEC, seed) for seed in range(3)]
MESSAGES = [encode_upload(upload) for upload in UPLOADS]


@pytest.fixture(autouse=True)
def syncs(monkeypatch):
    """Counts syncs instead of waiting for the disk."""
    calls = []
    monkeypatch.setattr(records, "_sync", calls.append)
    monkeypatch.setattr("os.fsync", lambda _: None)
    return calls


@pytest.fixture
def log(tmp_path):
    """A closed log of three uploads."""
    with closing(EpisodeLog(tmp_path)) as log:
        log.begin(SPEC)
        for message in MESSAGES:
            log.append(message)
    return log


def reopened(log, content=None):
    if content is not None:
        log.path.write_bytes(content)
    return closing(EpisodeLog(log.path.parent))


def ids(log):
    return [upload.episode.id[-1] for upload in map(log.read, log.offsets()) if upload]


def test_uploads_come_back_in_order_after_reopening(log):
    with reopened(log) as again:
        assert_same(again.spec, SPEC)
        assert_same([again.read(offset) for offset in again.offsets()], UPLOADS)
        assert again.offsets(log.offsets()[1]) == log.offsets()[1:]


def test_repeats_are_dropped_across_reopening_but_later_fragments_are_not(log):
    size, fragment = log.path.stat().st_size, encode_upload(make_upload(SPEC, 1, first_step=5))
    with reopened(log) as again:
        assert again.append(MESSAGES[1]) is None
        assert again.append(fragment) == size
        assert again.append(fragment) is None
        assert ids(again) == ["0", "1", "2", "1"]


def test_what_a_killed_writer_left_is_synced_before_its_repeat_is_acknowledged(log, syncs):
    syncs.clear()
    with reopened(log) as again:
        assert again.append(MESSAGES[2]) is None
        assert syncs


def test_an_upload_whose_append_failed_is_no_repeat(log, monkeypatch):
    def full(_):
        raise OSError("full")

    message = encode_upload(make_upload(SPEC, 3))
    with reopened(log) as again:
        with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
            patch.setattr(records, "_sync", full)
            again.append(message)
        again.append(message)
        assert ids(again) == ["0", "1", "2", "3"]


def test_a_torn_record_is_moved_away_and_can_be_sent_again(log):
    whole, last = log.path.read_bytes(), log.offsets()[-1]
    for cut in (cuts := [*range(last + 1, last + 30), *range(len(whole) - 1, last, -37)]):
        with reopened(log, whole[:cut]) as again:
            assert log.path.stat().st_size == cut
            assert again.append(MESSAGES[2]) == last
        assert log.path.stat().st_size == len(whole)
    kept = [path.read_bytes() for path in log.path.parent.glob(f"torn-at-{last}*")]
    assert sorted(kept) == sorted(whole[last:cut] for cut in cuts)


@pytest.mark.parametrize(("record", "left"), [(0, "012"), (1, "012"), (2, "12"), (3, "02")])
def test_damage_in_the_middle_costs_only_that_record(log, record, left, caplog):
    content = bytearray(log.path.read_bytes())
    content[[0, log.offsets()[0] // 2, *log.offsets()][record] + 40] ^= 1
    with reopened(log, content) as again:
        assert ids(again) == list(left)
    caplog.clear()
    assert [episode.id[-1] for episode in load_episodes(log.path)] == list(left)
    assert len(caplog.records) == 1
    assert log.path.read_bytes() == content


def test_a_spec_given_again_recovers_a_log_that_lost_its_beginning(log):
    start = log.offsets()[0]
    with reopened(log, bytes(start) + log.path.read_bytes()[start:]) as again:
        assert (again.spec, ids(again)) == (None, ["0", "1", "2"])
        again.begin(SPEC)
        assert ids(again) == ["0", "1", "2"]
    assert len(load_episodes(log.path)) == 3


def test_damage_after_opening_costs_only_that_upload(log, caplog):
    log.path.write_bytes(log.path.read_bytes()[:-1])
    assert ids(log) == ["0", "1"]
    assert "going on without that episode" in caplog.text


def test_a_log_of_a_newer_version_is_refused_and_left_alone(log):
    content = log.path.read_bytes() + frame(EPISODES._replace(version=4), b"new")
    with pytest.raises(NewerFormatError, match="upgrade lexci"):
        reopened(log, content)
    assert log.path.read_bytes() == content


@pytest.mark.parametrize("reason", ["loose sensor", ""])
def test_episodes_stay_set_aside_and_are_kept(log, reason):
    with reopened(log) as again:
        again.set_aside(["episode-1"], reason)
        assert ids(again) == ["0", "2"]
    with reopened(log) as again:
        assert ids(again) == ["0", "2"]
        assert again.usable_offsets() == set(log.offsets()[::2])
        assert again.append(MESSAGES[1]) is None
    assert len(load_episodes(log.path)) == 2
    assert load_episodes(log.path, include_set_aside=True)[1].set_aside.startswith(reason)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "record",
    [
        EpisodeRecord(spec=encode_spec(SPEC)),
        EpisodeRecord(upload=encode_upload(make_upload(SPEC, 3))),
        EpisodeRecord(set_aside=SetAside(episode_ids=["other"], reason="loose sensor")),
    ],
    ids=["spec", "upload", "set aside"],
)
def test_a_mutated_record_with_a_good_checksum_costs_no_earlier_one(log, record):
    whole = log.path.read_bytes()
    parsed = (mutant.SerializeToString() for mutant in message_mutants(record, 30))
    for payload in (*parsed, *byte_mutants(record.SerializeToString(), 30)):
        with reopened(log, whole + frame(EPISODES, payload)) as again:
            assert len([*filter(None, map(again.read, again.offsets()))]) >= 3
        assert len(load_episodes(log.path)) >= 3


def test_a_mutated_log_opens_and_takes_uploads(log):
    for mutant in byte_mutants(log.path.read_bytes(), 60):
        with reopened(log, mutant) as again:
            again.begin(SPEC)
            for message in MESSAGES:
                again.append(message)
        assert sorted(episode.id[-1] for episode in load_episodes(log.path)) == ["0", "1", "2"]


def test_only_a_few_uploads_stay_decoded_and_a_set_aside_reaches_those_too(tmp_path):
    uploads = [make_upload(SPEC, seed) for seed in range(100)]
    with closing(EpisodeLog(tmp_path)) as log:
        log.begin(SPEC)
        offsets = [log.append(encode_upload(upload), upload) for upload in uploads]
        log.set_aside([uploads[-1].episode.id], "a bad sensor")
        *found, last = map(log.read, offsets)
    assert last is None
    assert sum(a is b for a, b in zip(found, uploads, strict=False)) == 63
    assert_same(found[0], uploads[0])
