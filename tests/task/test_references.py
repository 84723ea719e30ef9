from itertools import groupby, islice

import numpy as np
import pytest

from lexci.core.errors import UsageError
from lexci.offline.cycles import read_cycle
from lexci.task.references import References
from tests.task.test_running import Pipe, made, rig_of


def values(reference, steps, seed=0, target=None):
    rig = rig_of(made(reference), target)
    references = References(rig.config, rig.spec, read_cycle)
    return np.array(list(islice(references.of_episode(seed), steps)))[:, 0]


def test_steps_hold_levels_from_their_range_for_the_stated_times():
    steps = values({"steps": [20, 40], "hold_seconds": [1, 2]}, 2000)
    assert {len(list(run)) for _, run in groupby(steps)} - {1} == {2, 3, 4}
    assert 20 <= steps.min() < 20.5
    assert 39.5 < steps.max() <= 40


def test_ramps_join_their_levels_by_straight_lines():
    ramps = values({"ramps": [20, 40], "hold_steps": [4, 4]}, 15)
    a, b, c = ramps[0], ramps[7], ramps[14]
    assert len({a, b, c}) == 3
    expected = np.interp(range(15), [0, 3, 7, 10, 14], [a, a, b, b, c])
    np.testing.assert_allclose(ramps, expected, rtol=1e-6)


@pytest.fixture
def cycle(tmp_path):
    def write(text, **keys):
        (file := tmp_path / "cycle.csv").write_text(text)
        return {"file": str(file), "column": "speed", **keys}

    return write


def test_a_file_gives_a_row_a_step_and_begins_again(cycle):
    assert values(cycle("speed\n1\n2\n3\n"), 7).tolist() == [1, 2, 3, 1, 2, 3, 1]


def test_a_file_with_times_is_interpolated_and_may_jump(cycle):
    text = "Test cycle\nt [ms];Speed [l/min]\n1000;0\n2000;1,5\n2000;10\n3000;20\n"
    assert values(cycle(text, time="t"), 6).tolist() == [0, 0.75, 10, 15, 20, 0]


def test_a_random_start_follows_the_seed(cycle):
    reference = cycle("speed\n" + "\n".join(map(str, range(100))), random_start=True)
    runs = [values(reference, 2, seed).tolist() for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]
    assert all(second == (first + 1) % 100 for first, second in runs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,sped\n0,1\n", "no column speed; did you mean sped"),
        ("t,speed [m3/h]\n0,1\n", "has speed in m3/h, and the signal is in l/min"),
        ("t,speed\n", "no rows"),
        ("t,speed\n0,1\n1,\n2,3\n", "row 3, column speed"),
        ("t,speed\n0,1\n2,1\n1,1\n", "row 4, column t: the time goes back"),
        ("t,speed\n0,1\n1e9,1\n", "the limit is 1,000,000"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(cycle, text, message):
    with pytest.raises(UsageError, match=f"task.track.flow.reference .*{message}"):
        values(cycle(text, time="t"), 1)


def test_seconds_need_a_period():
    (timeless := Pipe()).dt = None
    with pytest.raises(UsageError, match="or give hold_steps"):
        values({"steps": [0, 1], "hold_seconds": [1, 2]}, 1, target=timeless)
    assert len(set(values({"steps": [0, 1], "hold_steps": [2, 2]}, 6, target=timeless))) == 3
