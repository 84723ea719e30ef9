"""The list of a log's episodes, while the log grows, is torn, or is cut back."""

from dataclasses import replace

import numpy as np
import pytest

from lexci.core.episode import Intervention
from lexci.core.job import JobKey, Upload
from lexci.storage.episodes import spec_record, upload_record
from lexci.storage.records import EPISODES, frame
from lexci.ui.episode_list import EpisodeList
from lexci.ui.episodes import Filter, Part, listed, opened
from tests.fixtures.samples import counting_episode, make_job, make_spec

SPEC = frame(EPISODES, spec_record(make_spec()))


def record(episode, slot=0, completes_job=True):
    job = make_job(key=JobKey(episode.kind, episode.policy_version, slot))
    return frame(EPISODES, upload_record(Upload(episode, job, completes_job=completes_job)))


def whole(name, rewards=(1.0,), **changes):
    return counting_episode(rewards, **{"id": name, "truncated": True, **changes})


@pytest.fixture
def log(tmp_path):
    """Gives the list after the file has taken on this content."""
    episodes = EpisodeList(path := tmp_path / "log.episodes")

    def become(*records):
        path.write_bytes(b"".join(records))
        episodes.update()
        return episodes

    return become


def test_a_log_that_grows_by_any_bytes_gives_each_episode_once(log):
    long = whole("long", [1, 2, 3, 4], cause="fault", detail="cable")
    parts = [long.part(0, 3), whole("short", [5]), long.part(3, 4)]
    content = SPEC + b"".join(map(record, parts))
    for size in range(0, len(content), 7):
        log(content[:size])
    found = [(e.number, e.id, e.steps, e.total_reward, e.cause) for e in log(content).entries()]
    assert found == [(1, "long", 4, 10, "fault"), (2, "short", 1, 5, "")]


def test_what_is_cut_off_the_log_leaves_the_list(log):
    a, b, c = (record(whole(name)) for name in "abc")
    log(SPEC, a, b)
    assert [entry.id for entry in log(SPEC, a, c, c[:9]).entries()] == ["a", "c"]


def test_damage_costs_only_its_episode(log):
    a, b, c = (record(whole(name)) for name in "abc")
    assert [entry.id for entry in log(SPEC, a, b[:-4] + b"torn", c).entries()] == ["a", "c"]


@pytest.mark.parametrize("claims", [False, True])
def test_a_round_has_the_first_whole_answer_to_each_job(log, claims):
    cut = whole("cut", kind="validation", policy_version=3, cause="stop")
    first, spare, other = (replace(cut, id=name, cause="") for name in ("first", "spare", "other"))
    episodes = log(SPEC, record(other, 1), record(cut, 0, claims), record(first), record(spare))
    assert [entry.id for entry in episodes.round(3)] == ["first", "other"]


def test_filters_order_and_pages(log):
    changes = {
        4: {"cause": "trip", "detail": "Oil is hot", "terminated": True, "truncated": False},
        7: {"interventions": np.uint8([Intervention.TAKEN_OVER | Intervention.CLIPPED])},
        9: {"set_aside": "NaN", "minion": "b"},
    }
    returns = [np.nan if n == 9 else n * 7 % 31 for n in range(1, 31)]
    stored = (whole(f"e{n}", [r], **changes.get(n, {})) for n, r in enumerate(returns, 1))
    episodes = log(SPEC, *map(record, stored))

    def numbers(**chosen):
        return [row["number"] for row in listed(episodes, Filter(**chosen))["rows"]]

    assert numbers() == list(range(30, 18, -1)) and numbers(page=99) == [6, 5, 4, 3, 2, 1]
    assert numbers(outcome="trip") == numbers(text=" oil ") == numbers(text="4") == [4]
    assert numbers(outcome="takeover") == [7] and numbers(outcome="shield") == []
    assert numbers(outcome="aside") == numbers(minion="b") == [9]
    assert numbers(order="best")[:2] == [22, 13] and numbers(order="worst")[:2] == [18, 27]
    assert numbers(up_to=20)[0] == 20 and listed(episodes, Filter(up_to=20))["newer"] == 10


def test_a_long_episode_keeps_its_peak_and_a_zoom_has_every_step(log, tmp_path):
    episode = whole("long", np.zeros(30_000))
    episode.observations[12_345] = 1e6
    episodes = log(SPEC, *(record(episode.part(at, at + 1000)) for at in range(0, 30_000, 1000)))
    trace = opened(episodes, tmp_path, Part(id="long"))["plots"][0]["trace"]
    assert len(trace["y"]) < 2100 and trace["steps"][trace["y"].argmax()] == 12_345
    part = opened(episodes, tmp_path, Part(id="long", start=11_900, stop=12_400))
    assert part["first_step"] == 11_900
    assert (
        part["plots"][0]["trace"]["y"].tolist() == episode.observations[11_900:12_401, 0].tolist()
    )
