import pytest

from tests.master.rig import Rig


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a master. A second one in the same folder resumes the first."""
    monkeypatch.setattr("lexci.master.scheduling.cycles.WAIT_SECONDS", 0.002)
    monkeypatch.setattr("lexci.master.scheduling.stream.WAIT_SECONDS", 0.002)
    rigs = []

    def start(folder="run", **sections):
        for rig in rigs:
            if rig.path.name == folder:
                rig.close()
        rigs.append(Rig(tmp_path / folder, **sections))
        return rigs[-1]

    yield start
    for rig in rigs:
        rig.close()


@pytest.fixture(params=["cycles", "stream"])
def schedule(request):
    return request.param
