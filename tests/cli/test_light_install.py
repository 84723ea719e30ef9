import re
import tomllib

from lexci.cli.command import _NOT_IN_THE_LIGHT_INSTALL
from tests.processes import ROOT

MODULES = {"grpcio-health-checking": "grpc_health"}
FULL = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
LIGHT = (ROOT / "minion_stubs/requirements.txt").read_text().splitlines()


def names(requirements):
    return {found[0] for line in requirements if (found := re.match(r"[\w-]+", line))}


def test_each_library_that_the_light_install_lacks_gets_the_advice():
    lacking = {MODULES.get(name, name) for name in names(FULL) - names(LIGHT)}
    assert set(_NOT_IN_THE_LIGHT_INSTALL) == lacking


def test_the_light_install_asks_for_the_same_versions_as_the_full_one():
    stated = {line.partition("#")[0].strip() for line in LIGHT} - {""}
    assert stated == {line for line in FULL if names([line]) <= names(LIGHT)}
