import pytest

from tests.docs.pages import PAGES
from tests.docs.reader import Reader
from tests.fleet.conftest import namespace  # noqa: F401 (a fixture)
from tests.processes import Lab


@pytest.fixture
def reader(request, lab, tmp_path_factory):
    """Of the page that the test is named for."""
    page = PAGES[request.node.name.removeprefix("test_").replace("_", "-")]
    return Reader(page, lab, tmp_path_factory.mktemp("marks"))


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """A test that leaves out a line of its page fails."""
    result = yield
    if "reader" in pyfuncitem.funcargs:
        pyfuncitem.funcargs["reader"].finish()
    return result


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """400 steps on the pendulum. Change only a copy."""
    with Lab(tmp_path_factory.mktemp("finished")) as lab:
        short = "--set=stop.steps=400", "--set=validation.episodes=2"
        lab.run("lexci-master", "pendulum", "--run-dir=run", "--listen=127.0.0.1:0", *short)
    return lab.folder / "run"
