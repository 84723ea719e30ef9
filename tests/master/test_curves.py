from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lexci.master.observers import Observers, Outcome
from lexci.master.persistence.curves import Table, TensorBoard
from lexci.master.scheduling.progress import Progress
from tests.master.rig import disk_full_at
from tests.processes import read_csv


class Curves:
    def __init__(self, folder, progress, mark):
        self.training = Table(folder, "training", "steps")
        events = TensorBoard(folder, "steps", progress.steps, mark)
        self._observers, self.mark = Observers([self.training, events], progress), events.mark

    def add(self, row):
        self._observers.observe(Outcome("training", row, list))


def add(curves, *cycles):
    for cycle in cycles:
        curves.add({"cycle": cycle, "steps": 10 * cycle, "return_mean": -1.5})


def cycles_in(folder):
    return [int(row["cycle"]) for row in read_csv(folder / "log.csv")]


def tensorboard_steps(folder):
    scalars = EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("training/return_mean")
    return [scalar.step for scalar in scalars]


def test_a_full_disk_costs_the_rows_of_that_time_and_no_later_one(tmp_path, caplog):
    with disk_full_at(5):
        curves = Curves(tmp_path, Progress(), None)
        add(curves, 1)
    add(curves, 2)
    for cycle, path in enumerate([tmp_path / "log.csv", *tmp_path.glob("tensorboard/*")], 3):
        with disk_full_at(path.stat().st_size + 5):
            add(curves, cycle)
    add(curves, 5)
    assert cycles_in(tmp_path) == [2, 4, 5]
    assert tensorboard_steps(tmp_path) == [20, 50]
    assert caplog.text.count("cannot write the training log") == 1


def test_a_row_torn_by_a_kill_is_written_again(tmp_path):
    curves = Curves(tmp_path, Progress(), None)
    add(curves, 1, 2)
    mark = curves.mark()
    for path in (tmp_path / "log.csv", *tmp_path.glob("tensorboard/*")):
        path.write_bytes(path.read_bytes() + b"3,3")
    curves = Curves(tmp_path, Progress(steps=20, cycles=2), mark)
    add(curves, 3)
    assert cycles_in(tmp_path) == [1, 2, 3]
    assert tensorboard_steps(tmp_path) == [point.steps for point in curves.training.curve]


def test_a_log_that_a_spreadsheet_has_rewritten_is_kept_beside_a_new_one(tmp_path):
    text = "cycle;steps;return_mean\n1;10;-1,5\n"
    (tmp_path / "log.csv").write_text(text)
    add(Curves(tmp_path, Progress(steps=10, cycles=1), None), 2)
    assert cycles_in(tmp_path) == [2]
    assert [path.read_text() for path in tmp_path.glob("log.*.csv")] == [text]


def test_the_live_curve_stays_small_and_spans_the_run(tmp_path):
    curves = Curves(tmp_path, Progress(), None)
    add(curves, *range(1, 2001))
    steps = [point.steps for point in curves.training.curve]
    assert 200 <= len(steps) <= 401 and (steps[0], steps[-1]) == (10, 20_000)
    assert steps == sorted(set(steps))


def test_a_resumed_run_with_other_columns_keeps_every_cell_under_its_name(tmp_path):
    (tmp_path / "log.csv").write_text("cycle,steps,gone,return_mean\n1,10,7,-2\n")
    curves = Curves(tmp_path, Progress(cycles=1, steps=10), None)
    for cycle in (2, 3):
        curves.add({"cycle": cycle, "new": 5, "steps": 20, "return_mean": -1.5})
    cells = [(r["gone"], r["new"], r["return_mean"]) for r in read_csv(tmp_path / "log.csv")]
    assert cells == [("7", "", "-2"), ("", "5", "-1.5"), ("", "5", "-1.5")]
