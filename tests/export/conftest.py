import subprocess
from pathlib import Path

import pytest

from lexci.export.blob import RUNTIME_FOLDER
from tests.export.c_driver import SANITIZERS, WARNINGS, Runtime
from tests.programs import need_programs


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    need_programs("gcc")
    built = {}

    def build(real):
        if real not in built:
            built[real] = tmp_path_factory.mktemp("runtime") / "driver"
            sources = [RUNTIME_FOLDER / "lexci.c", Path(__file__).with_name("runtime_driver.c")]
            flags = f"{WARNINGS} {SANITIZERS} -O1 -DLEXCI_REAL={real}".split()
            command = ["gcc", *flags, "-I", RUNTIME_FOLDER, *sources, "-lm", "-o", built[real]]
            subprocess.run(command, check=True)
        return built[real]

    return build


@pytest.fixture
def c(programs, request):
    runtime = Runtime(programs(getattr(request, "param", "float")))
    with runtime.process:
        yield runtime


@pytest.fixture
def full(programs):
    """The runtime with all of its switches on."""
    runtime = Runtime(programs("float -DLEXCI_DISCRETE=1 -DLEXCI_RECURRENT=1 -DLEXCI_TRACKING=1"))
    with runtime.process:
        yield runtime
