import json
import stat

import pytest

from lexci.core.errors import UsageError
from lexci.storage.join_file import read_join_file, write_join_file
from lexci.wire.transport import Endpoint
from tests.fixtures.fuzzing import byte_mutants, refusals

ENDPOINT = Endpoint(("127.0.0.1:50515", "[::1]:50515"), "s3cr3t-t0ken", "BEGIN\nQUJD\nEND", "lexci")


@pytest.fixture
def path(tmp_path):
    write_join_file(tmp_path / "join.json", ENDPOINT)
    return tmp_path / "join.json"


@pytest.mark.posix
def test_the_token_stays_private(path):
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert ENDPOINT.token not in repr(read_join_file(path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_it_survives_an_editor_on_windows(path, encoding):
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert read_join_file(path) == ENDPOINT


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lexci_join": 2}, "version 2; upgrade lexci"),
        ({"lexci_join": "1"}, "no version number"),
        ({"addresses": []}, "addresses must be"),
        ({"server_name": "lexci\0"}, "server_name is missing or damaged"),
        ({"server_name": ""}, "server_name is empty"),
        ({"addresses": ["bench"]}, "HOST:PORT"),
        ({"token": "two\nlines"}, "damaged"),
        ({"certificate": None}, "damaged"),
    ],
)
def test_wrong_content_is_refused(path, changes, message):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))
    with pytest.raises(UsageError, match=message):
        read_join_file(path)


def test_a_file_past_the_limit_is_refused(path):
    path.write_text(path.read_text() + " " * 2**20)
    with pytest.raises(UsageError, match="larger than 1,048,576 bytes"):
        read_join_file(path)


def test_a_missing_file_says_where_to_get_one(tmp_path):
    with pytest.raises(UsageError, match=r"No such file.*run folder"):
        read_join_file(tmp_path / "join.json")


def test_a_mutated_file_is_read_or_refused_without_quoting_the_token(path):
    def read(content):
        path.write_bytes(content)
        read_join_file(path)

    words = (b"null", b"[" * 5000, b"1e999", b'"', b"\\ud800", b"{}", b"9" * 5000)
    messages = refusals(read, byte_mutants(path.read_bytes(), 400, words))
    assert messages
    assert all(message.isprintable() and "t0ken" not in message for message in messages)


def test_a_slip_while_editing_is_located(path):
    path.write_text(path.read_text().replace('50515",', '50515"'))
    with pytest.raises(UsageError, match=r"join\.json:5: no valid JSON"):
        read_join_file(path)
