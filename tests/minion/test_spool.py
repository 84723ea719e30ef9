import errno
import shutil
import tempfile
from dataclasses import replace

import pytest

import lexci
from lexci.app.importing import import_episodes
from lexci.core.errors import DataError, UsageError
from lexci.minion.link import spool as spool_module
from lexci.minion.link.spool import Spool
from lexci.storage import records
from lexci.storage.files import state_folder, write_atomically
from tests.minion.fakes import Counter, Rig, make_job


@pytest.fixture
def rig():
    """With three uploads of ten steps each."""
    rig = Rig(Counter(), hardware=True)
    rig.run(*map(make_job, range(3)))
    return rig


@pytest.fixture
def restart(tmp_path, rig):
    """Opens the spool as a new process would."""
    opened = []

    def restart(run="one", reserve=False):
        if opened:
            opened[-1].close()
        opened.append(Spool(tmp_path / "spool"))
        opened[-1].tie(run, rig.spec, reserve)
        return opened[-1]

    yield restart
    opened[-1].close()


def full(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def drain(spool):
    uploads = []
    while first := spool.first():
        spool.remove(first[0])
        uploads.append(first[1])
    return uploads


def ids(uploads):
    return [upload.episode.id for upload in uploads]


def piece(upload, start, stop):
    return replace(upload, episode=upload.episode.part(start, stop))


def test_episodes_outlast_the_process_in_their_order_until_they_are_removed(restart, rig):
    first = restart()
    for upload in rig.uploads[:2]:
        first.put(upload)
    restart().put(rig.uploads[2])
    assert ids(drain(restart())) == ids(rig.uploads)
    last = restart()
    assert len(last) == 0 and last.identity == first.identity


def test_two_minions_cannot_share_a_spool(restart):
    with pytest.raises(UsageError, match="in use by another minion"):
        Spool(restart().folder)


def test_another_run_never_sees_an_episode_and_its_own_run_still_does(restart, rig):
    restart("one").put(rig.uploads[0])
    other = restart("../one")
    assert (drain(other), other.kept_aside) == ([], 1)
    assert ids(drain(restart("one"))) == ids(rig.uploads[:1])


def test_orphaned_and_refused_episodes_can_be_imported(restart, rig, tmp_path):
    restart("one").put(rig.uploads[0])
    spool = restart("two")
    for upload in rig.uploads[1:]:
        spool.put(upload)
    spool.keep_aside(spool.first()[0], "too odd")
    assert ids(drain(spool)) == ids(rig.uploads[2:]) and spool.kept_aside == 2
    assert [note.read_text() for note in spool.folder.glob("aside/*.txt")] == ["too odd\n"]
    assert import_episodes([spool.folder, spool.folder], tmp_path / "data") == (2, 20)
    assert {e.id for e in lexci.load_episodes(tmp_path / "data")} == set(ids(rig.uploads[:2]))


def test_an_import_of_two_targets_leaves_nothing_behind(restart, rig, tmp_path):
    restart("one").put(rig.uploads[0])
    other, spool = Rig(Counter("grid")), restart()
    other.run(make_job())
    spool.tie("two", other.spec)
    spool.put(other.uploads[0])
    with pytest.raises(DataError, match="another target"):
        import_episodes([spool.folder], tmp_path / "data")
    assert [path.name for path in tmp_path.iterdir()] == ["spool"]


def test_a_damaged_file_does_not_block_the_queue(restart, rig):
    spool = restart()
    for upload in rig.uploads:
        spool.put(upload)
    path = spool.first()[0].path
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    spool = restart()
    assert ids(drain(spool)) == ids(rig.uploads[1:]) and spool.kept_aside == 1


def test_a_nearly_full_disk_is_no_room(restart, monkeypatch):
    spool = restart()
    assert spool.no_room() is None
    usage = shutil.disk_usage(spool.folder)._replace(free=2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "no room to spool: 1 MiB" in spool.no_room()


def test_an_episode_that_the_disk_refuses_waits_in_memory_until_it_fits(restart, rig, monkeypatch):
    spool = restart()
    with monkeypatch.context() as patch:
        patch.setattr(spool_module, "write_atomically", full)
        spool.put(rig.uploads[0])
        assert "No space left" in spool.no_room() and len(spool) == 1
    assert spool.no_room() is None
    assert ids(drain(restart())) == ids(rig.uploads[:1])


@pytest.mark.parametrize("killed", [True, False])
def test_journalled_steps_come_back_as_a_truncated_episode(restart, rig, killed):
    spool = restart()
    spool.journal(piece(rig.uploads[0], 0, 3))
    spool.journal(piece(rig.uploads[0], 3, 7))
    if killed:
        spool = restart()
    else:
        spool.recover_journal("step hung")
    (upload,) = drain(spool)
    assert upload.episode.rewards.tolist() == [-1, -2, -3, -4, -5, -6, -7]
    assert upload.episode.observations[:, 0].tolist() == list(range(8))
    assert upload.episode.truncated and upload.episode.cause == "fault"
    assert not upload.completes_job and not drain(restart())


def test_a_journal_that_reaches_the_end_comes_back_as_the_finished_episode(restart, rig):
    spool, whole = restart(), rig.uploads[0]
    whole = replace(whole, episode=replace(whole.episode, terminated=True, truncated=False))
    spool.journal(piece(whole, 0, 3))
    spool.journal(piece(whole, 3, 10))
    (upload,) = drain(restart())
    assert (len(upload.episode), upload.episode.terminated) == (10, True)
    assert upload.completes_job and not upload.episode.truncated


def test_a_torn_journal_costs_only_its_last_record(restart, rig):
    spool = restart()
    spool.journal(piece(rig.uploads[0], 0, 3))
    spool.journal(piece(rig.uploads[0], 3, 7))
    (journal,) = spool.folder.glob("*/journal")
    journal.write_bytes(journal.read_bytes()[:-1])
    assert [len(upload.episode) for upload in drain(restart())] == [3]


def test_a_finished_episode_replaces_its_journal(restart, rig):
    spool = restart()
    spool.journal(piece(rig.uploads[0], 0, 3))
    spool.put(rig.uploads[0])
    assert [len(upload.episode) for upload in drain(restart())] == [10]


def test_waiting_pieces_share_one_sync(restart, rig, monkeypatch):
    spool, syncs = restart(), []
    monkeypatch.setattr(records, "_sync", syncs.append)
    for step in range(5):
        spool.journal(piece(rig.uploads[0], step, step + 1))
    spool.sync_journal()
    spool.sync_journal()
    assert len(syncs) == 1


@pytest.mark.parametrize("then", [drain, Spool.no_room], ids=["acknowledged", "written"])
def test_the_journal_of_an_episode_in_memory_stays_until_that_is_safe(
    restart, rig, monkeypatch, then
):
    spool = restart()
    spool.journal(piece(rig.uploads[0], 3, 7))
    with monkeypatch.context() as patch:
        patch.setattr(spool_module, "write_atomically", full)
        spool.put(rig.uploads[0])
    (journal,) = spool.folder.glob("*/journal")
    then(spool)
    assert not journal.exists()


def test_no_recovered_piece_overlaps_an_entry(restart, rig):
    spool = restart()
    spool.put(piece(rig.uploads[0], 0, 7))
    spool.journal(piece(rig.uploads[0], 3, 7))
    spool.journal(piece(rig.uploads[0], 7, 9))
    assert [(u.episode.first_step, len(u.episode)) for u in drain(restart())] == [(0, 7), (7, 2)]


def test_an_import_reads_a_journal_and_leaves_it_as_it_is(restart, rig, tmp_path):
    spool = restart()
    spool.journal(piece(rig.uploads[0], 0, 3))
    assert import_episodes([spool.folder], tmp_path / "data") == (1, 3)
    assert lexci.load_episodes(tmp_path / "data")[0].truncated
    assert len(drain(restart())) == 1


def test_the_reserve_makes_room_for_the_episode_that_finds_the_disk_full(restart, rig, monkeypatch):
    spool = restart(reserve=True)
    reserve = spool.folder / "reserve"
    assert spool.no_room() is None and reserve.stat().st_size == 2**24

    def write(*arguments, **options):
        (full if reserve.exists() else write_atomically)(*arguments, **options)

    monkeypatch.setattr(spool_module, "write_atomically", write)
    spool.put(rig.uploads[0])
    assert len(lexci.load_episodes(spool.folder)) == 1
    assert spool.no_room() is None and reserve.exists()
    spool.close()
    assert not reserve.exists()


@pytest.mark.parametrize("works", ["spool", "state", "temp", "none"])
def test_an_episode_in_memory_goes_to_the_first_folder_that_takes_it(
    restart, rig, tmp_path, monkeypatch, caplog, works
):
    spool = restart()
    folders = {"spool": spool.folder, "state": state_folder(), "temp": tmp_path / "temp"}
    monkeypatch.setattr(tempfile, "tempdir", str(folders["temp"]))
    (in_the_way := spool.folder / "run-one").touch()
    spool.put(rig.uploads[0])
    if works == "spool":
        in_the_way.unlink()
    elif works == "temp":
        folders["temp"].mkdir()
    if works in ("temp", "none"):
        folders["state"].touch()
    spool.flush()
    assert len(spool) == (works == "spool")
    assert ("IS LOST" in caplog.text) == (works == "none")
    if works != "none":
        assert [len(episode) for episode in lexci.load_episodes(folders[works])] == [10]
        assert works == "spool" or f"saved as {folders[works]}" in caplog.text


def test_an_identity_that_a_fleet_has_written_stays(tmp_path):
    (tmp_path / "identity").write_text("765d30d4790dc00f-ray-1")
    spool = Spool(tmp_path)
    spool.close()
    assert spool.identity == "765d30d4790dc00f-ray-1"
