from unittest.mock import Mock

import pytest

from lexci.core.job import JobKey
from lexci.minion.link.job_requests import JobRequests

KEY = JobKey("training", 0, 0)


@pytest.fixture
def session():
    return Mock()


@pytest.fixture
def requests(session):
    requests = JobRequests()
    requests.use(session)
    requests.wanted = True
    return requests


def test_a_wanted_job_is_asked_for_once(requests, session):
    requests.ask(0)
    requests.ask(0)
    assert requests.take(KEY, backlog=1)
    requests.ask(0)
    assert session.ask_for_job.call_count == 1


def test_one_upload_may_overlap_the_next_job_except_in_a_new_session(requests, session):
    requests.take(KEY, backlog=1)
    requests.wanted = True
    for spooled, asked in [(2, 0), (1, 1)]:
        requests.ask(spooled)
        assert session.ask_for_job.call_count == asked
    requests.use(session)
    for spooled, asked in [(1, 1), (0, 2)]:
        requests.ask(spooled)
        assert session.ask_for_job.call_count == asked


def test_after_a_fault_only_unfinished_and_late_jobs_go_back(requests, session):
    finished, unfinished, late = (KEY._replace(slot=slot) for slot in range(3))
    for key in (finished, unfinished):
        requests.wanted = True
        requests.take(key, backlog=1)
    requests.complete(finished)
    requests.wanted = True
    requests.give_all_back()
    assert not requests.take(late, backlog=1)
    assert [call.args for call in session.release.call_args_list] == [(unfinished,), (late,)]
