import compileall
import os
import signal

import pytest
from hypothesis import settings

from tests.processes import ROOT, WINDOWS, Lab

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime would reach beyond this machine
# The workers keep every core busy, so more threads for NumPy or torch would only spin.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _signals_reach_children():
    """Under nohup or `&` some are ignored. A child inherits that, but not an idle handler."""
    for number in signal.Signals:
        if number.name in ("SIGHUP", "SIGINT") and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def _private_state(tmp_path_factory, monkeypatch):
    """No test sees the user's spools and latches, or another test's."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def lab(tmp_path):
    """Runs the real commands in an empty folder, and ends whatever is left of them."""
    with Lab(tmp_path) as lab:
        yield lab


def pytest_sessionstart(session):
    """Compile once, before workers and masters would each do it."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(ROOT / "lexci", quiet=1)  # even with PYTHONDONTWRITEBYTECODE
        if not WINDOWS:  # there the tests have the light install
            from lexci.config.learning import Algorithm
            from lexci.learn.model_based.program import compile_kernels
            from lexci.learn.off_policy.backends import prepare_update

            prepare_update(Algorithm())
            compile_kernels()


def pytest_runtest_setup(item):
    if WINDOWS and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX, or more than the light install")
