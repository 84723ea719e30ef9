import contextlib
import os

import psutil
import pytest

from benchmarks.harness.isolation import NoNamespaceError, isolated
from tests.programs import need_programs


@pytest.fixture(scope="session")
def namespace():
    """The prefix of a command that is to see nothing but loopback."""
    need_programs("unshare", "nsenter")
    with contextlib.ExitStack() as stack:
        try:
            prefix = stack.enter_context(isolated())
        except NoNamespaceError as error:
            pytest.skip(f"Ray is started only where it can reach nothing: {error}")
        yield prefix


@pytest.fixture
def marked(tmp_path, monkeypatch):
    """Finds the living processes that the test has started, whoever their parent is by now."""
    monkeypatch.setenv("LEXCI_TEST_MARK", str(tmp_path))
    monkeypatch.setenv("SPT_NOENV", "1")  # or Ray's workers write their titles over it

    def find():
        return [
            process
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get("LEXCI_TEST_MARK") == str(tmp_path)
            and process.pid != os.getpid()
        ]

    yield find
    for process in find():
        with contextlib.suppress(psutil.Error):
            process.kill()
