PROGRAM = """
from lexci.cli.garbage import spare_collections
spare_collections()
import task
task.reward()
"""
TASK = """
notes = open("notes.txt", "w")
def reward():
    notes.write("kept")
"""


def test_a_file_that_a_users_module_leaves_open_is_flushed_at_the_end(lab):
    (lab.folder / "task.py").write_text(TASK)
    lab.run("python", "-c", PROGRAM)
    assert (lab.folder / "notes.txt").read_text() == "kept"
