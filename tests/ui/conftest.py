import contextlib

import pytest

from tests.report.browser import start_browser
from tests.ui.visitor import Visitor


@pytest.fixture(scope="session")
def _visitor(tmp_path_factory):
    with contextlib.closing(start_browser(tmp_path_factory.mktemp("chromium"), Visitor)) as visitor:
        yield visitor


@pytest.fixture
def page(_visitor):
    """Whatever a test does with it, the page must raise nothing and ask no other server."""
    _visitor.resize(1440, 900)
    yield _visitor
    try:
        _visitor.js("0")
        assert [each for each in _visitor.complaints if not _is_failed_request(each)] == []
        assert len({url.split("/")[2] for url in _visitor.requests}) == 1
    finally:
        _visitor.visit("about:blank")


def _is_failed_request(complaint):
    return complaint.get("entry", {}).get("source") == "network"
