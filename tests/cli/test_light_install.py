import re
import tomllib

from lexci.cli.command import _NOT_IN_THE_LIGHT_INSTALL
from tests.processes import ROOT

MODULES = {"grpcio-health-checking": "grpc_health"}


def names(requirements):
    return {found[0] for line in requirements if (found := re.match(r"[\w-]+", line))}


def test_each_library_that_the_light_install_lacks_gets_the_advice():
    full = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    light = (ROOT / "minion_stubs/requirements.txt").read_text().splitlines()
    lacking = {MODULES.get(name, name) for name in names(full) - names(light)}
    assert set(_NOT_IN_THE_LIGHT_INSTALL) == lacking
