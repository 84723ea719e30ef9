import re
import shutil
import subprocess
from pathlib import Path

import pytest

from lexci.export.blob import RUNTIME_FOLDER
from minion_stubs.firmware import emulate
from tests.programs import skip_without

PROBE = {
    "OBSERVATIONS": 2,
    "ACTIONS": 2,
    "PERIOD_MICROSECONDS": "100000u",
    "PARAMETER_NAMES": '"mode, at"',
}


@pytest.fixture(scope="session")
def pendulum(tmp_path_factory):
    skip_without(emulate.missing_tools())
    return emulate.build(tmp_path_factory.mktemp("pendulum"))


@pytest.fixture(scope="session")
def probe(tmp_path_factory):
    return for_plant("probe", PROBE, tmp_path_factory)


@pytest.fixture(scope="session")
def flow(tmp_path_factory):
    return for_plant("flow", {"OBSERVATIONS": 2}, tmp_path_factory)


def for_plant(plant, settings, tmp_path_factory):
    """The firmware for another plant, made as the manual says."""
    skip_without(emulate.missing_tools())
    folder = tmp_path_factory.mktemp(plant) / "firmware"
    shutil.copytree(emulate.FOLDER, folder, ignore=shutil.ignore_patterns("build"))
    for source in (*RUNTIME_FOLDER.iterdir(), Path(__file__).with_name(f"{plant}.c")):
        shutil.copy(source, folder)
    header = (folder / "plant.h").read_text()
    for name, value in settings.items():
        header = re.sub(rf"(#define PLANT_{name}) .*", rf"\1 {value}", header)
    (folder / "plant.h").write_text(header)
    subprocess.run(["make", "--silent", f"PLANT={plant}.c"], cwd=folder, check=True)
    return folder / "build/firmware.elf"
