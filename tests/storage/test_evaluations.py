import errno
import os

import pytest

from lexci.storage.evaluations import add_evaluation, read_evaluation


def test_an_evaluation_that_the_disk_refuses_leaves_no_file_and_takes_no_number(
    tmp_path, monkeypatch
):
    def refuse(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    add_evaluation(tmp_path, {"seed": 1})
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", refuse)
        add_evaluation(tmp_path, {"seed": 2})
    add_evaluation(tmp_path, {"seed": 3})
    found = {f.name: read_evaluation(f)["seed"] for f in (tmp_path / "evaluations").iterdir()}
    assert found == {"001.json": 1, "002.json": 3}
