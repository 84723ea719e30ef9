import errno
import struct
import zlib

import pytest

from lexci.core.errors import DataError
from lexci.storage import records
from lexci.storage.records import (
    EPISODES,
    POLICY,
    NewerFormatError,
    RecordWriter,
    frame,
    read_record,
    read_records,
)
from tests.fixtures.fuzzing import byte_mutants

PAYLOADS = [b"first", b"\x89LXC in the middle", b"", b"last"]
FRAMES = [frame(EPISODES, payload) for payload in PAYLOADS]
WHOLE = b"".join(FRAMES)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "records"


def payloads(path, content=None):
    if content is not None:
        path.write_bytes(content)
    return [record.payload for record in read_records(path, EPISODES)]


def test_a_record_is_laid_out_as_documented():
    fields = b"\x89LXCEPIS\1\0" + struct.pack("<QI", 5, zlib.crc32(b"first"))
    assert FRAMES[0] == fields + struct.pack("<I", zlib.crc32(fields)) + b"first"


def test_a_cut_at_any_byte_keeps_all_whole_records(path, caplog):
    ends = [len(b"".join(FRAMES[: i + 1])) for i in range(len(FRAMES))]
    for cut in range(len(WHOLE) + 1):
        caplog.clear()
        assert payloads(path, WHOLE[:cut]) == PAYLOADS[: sum(end <= cut for end in ends)]
        assert len(caplog.records) == (cut not in [0, *ends])


def test_damage_to_any_byte_costs_only_its_record(path, caplog):
    owners = [index for index, data in enumerate(FRAMES) for _ in data]
    for at, owner in enumerate(owners):
        caplog.clear()
        damaged = WHOLE[:at] + bytes([WHOLE[at] ^ 0x10]) + WHOLE[at + 1 :]
        assert payloads(path, damaged) == PAYLOADS[:owner] + PAYLOADS[owner + 1 :]
        assert "damaged" in caplog.text


def test_records_after_a_torn_one_are_found(path):
    for cut in range(len(FRAMES[1])):
        assert payloads(path, FRAMES[0] + FRAMES[1][:cut] + FRAMES[3]) == [b"first", b"last"]


def test_the_content_of_a_damaged_record_does_not_pass_for_a_record(path):
    outer = frame(EPISODES, FRAMES[0] + b"!")
    assert payloads(path, outer[:-1] + b"?" + FRAMES[3]) == [b"last"]


def test_a_newer_version_is_refused_and_never_skipped_as_damage(path):
    path.write_bytes(frame(EPISODES._replace(version=4), b"new"))
    for read in (payloads, lambda path: read_record(path, EPISODES)):
        with pytest.raises(NewerFormatError, match=r"version 4 .* upgrade lexci"):
            read(path)


def test_a_file_of_another_format_is_refused(path):
    path.write_bytes(WHOLE)
    with pytest.raises(DataError, match="no lexci policy"):
        read_record(path, POLICY)


class SmallDisk:
    """A file that takes a few bytes at a time until there is no more room."""

    def __init__(self, file, room, error):
        self.file, self.room, self.error = file, room, error

    def write(self, data):
        if not self.room:
            raise self.error
        written = self.file.write(data[: min(7, self.room)])
        self.room -= written
        return written

    def __getattr__(self, name):
        return getattr(self.file, name)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
def test_a_failed_append_leaves_the_file_as_it_was(path, error):
    writer = RecordWriter(path, EPISODES)
    writer.append(b"first")
    disk = writer._file = SmallDisk(writer._file, 0, error)
    for room in range(len(FRAMES[3])):
        disk.room = room
        with pytest.raises(type(error)):
            writer.append(b"last")
        assert path.read_bytes() == FRAMES[0]
    disk.room = 1000
    assert read_record(path, EPISODES, writer.append(b"last")) == b"last"
    assert path.read_bytes() == FRAMES[0] + FRAMES[3]
    writer.close()


def test_a_record_that_could_not_be_synced_is_taken_back(path, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "bad disk")

    monkeypatch.setattr(records, "_sync", fail)
    writer = RecordWriter(path, EPISODES)
    with pytest.raises(OSError, match="bad disk"):
        writer.append(b"first")
    writer.close()
    assert path.read_bytes() == b""


def test_a_mutated_file_gives_nothing_that_was_not_written(path):
    for mutant in byte_mutants(WHOLE, 300):
        assert set(payloads(path, mutant)) <= set(PAYLOADS)
