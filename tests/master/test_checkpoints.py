import itertools
import shutil
import sys

import numpy as np
import pytest

from lexci.core.learner import State
from lexci.master.persistence.checkpoints import load_checkpoint, save_checkpoint
from lexci.storage.records import CHECKPOINT, NewerFormatError, write_record


def numbered(number):
    return {"part": State({"values": np.full(5000, number)}, {"number": number})}


def number_in(folder):
    part = load_checkpoint(folder)["part"]
    assert set(part.arrays["values"]) == {part.values["number"]}
    return part.values["number"]


def test_at_every_stage_of_a_write_the_old_or_the_new_checkpoint_loads(tmp_path):
    folder, copies = tmp_path / "checkpoints", []
    for number in (1, 2):
        save_checkpoint(folder, numbered(number), keep=2)

    def copy_what_a_kill_would_leave(frame, event, function):
        if event == "c_return" and function.__name__ in stages:
            copies.append(shutil.copytree(folder, tmp_path / str(len(copies))))

    stages = {"open", "write", "flush", "fsync", "replace", "unlink"}
    sys.setprofile(copy_what_a_kill_would_leave)
    try:
        save_checkpoint(folder, numbered(3), keep=2)
    finally:
        sys.setprofile(None)
    assert [number for number, _ in itertools.groupby(map(number_in, copies))] == [2, 3]
    for copy in copies:
        save_checkpoint(copy, numbered(4), keep=2)
        assert (number_in(copy), len(list(copy.iterdir()))) == (4, 2)


def test_a_newer_format_is_refused_and_not_taken_for_damage(tmp_path):
    save_checkpoint(tmp_path, numbered(1), keep=2)
    write_record(tmp_path / "000000002.checkpoint", CHECKPOINT._replace(version=99), b"")
    with pytest.raises(NewerFormatError, match="upgrade lexci"):
        load_checkpoint(tmp_path)
