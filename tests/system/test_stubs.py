"""The stubs and the Makefiles, used as a newcomer would."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lexci.export.blob import RUNTIME_FOLDER
from minion_stubs.firmware import emulate
from tests.processes import free_address, read_summary
from tests.programs import skip_without

ROOT = Path(__file__).parents[2]


def make(folder, *arguments):
    command = ["make", "--silent", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


# The motor's best constant voltage scores about -30,000. A table that stands still scores -25.
@pytest.mark.parametrize(
    ("kind", "learned"), [("stepped", -12_000), ("on_device", -12_000), ("goal", -12)]
)
def test_a_stub_learns_as_it_stands_and_eval_repeats_its_validation(lab, kind, learned):
    lab.run("lexci", "init", "--kind", kind)
    output = lab.run("lexci", "check", "experiment.yaml")
    assert "Ready to train" in output and "warning" not in output
    lab.run("lexci-master", "experiment.yaml", "--run-dir", "run", "--listen", free_address())
    best = read_summary(lab.folder / "run")["best_validation_return"]
    assert best > learned
    scores = json.loads(lab.run("lexci", "eval", "run", "--json"))
    assert scores["return_mean"] == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize("kind", ["stepped", "tracking", "on_device", "goal"])
def test_a_stub_runs_as_hardware_with_each_key_that_its_comments_offer(lab, kind):
    lab.run("lexci", "init", "--kind", kind)
    config, stub = lab.folder / "experiment.yaml", lab.folder / "bench.py"
    text = re.sub(r"(?m)^( *)# ([a-z_]+: )", r"\1\2", config.read_text())
    config.write_text(re.sub(r"(?m)^ *simulator:.*", "", text))
    opening = "open('port.txt', 'w').write(port)"
    stub.write_text(stub.read_text().replace("self.port = port", opening))

    output = lab.run("lexci", "check", "experiment.yaml", "--arm", "--steps", 3)
    assert f"{'on-device' if kind == 'on_device' else 'stepped'} hardware" in output
    assert (lab.folder / "port.txt").read_text() == "/dev/ttyUSB0"


def test_the_firmware_is_built_again_for_another_plant_and_only_then(tmp_path):
    skip_without(emulate.missing_tools())
    shutil.copytree(
        emulate.FOLDER, tmp_path, ignore=shutil.ignore_patterns("build"), dirs_exist_ok=True
    )
    pendulum = (tmp_path / "pendulum.c").read_text()
    (tmp_path / "motor.c").write_text(f"{pendulum}\nint only_in_the_motor;\n")
    firmware = tmp_path / "build/firmware.elf"

    def build(*settings):
        assert make(tmp_path, f"RUNTIME={RUNTIME_FOLDER}", "OPTIMISE=", *settings).returncode == 0
        return b"only_in_the_motor" in firmware.read_bytes(), firmware.stat().st_mtime_ns

    assert not build()[0]
    is_motor, built_at = build("PLANT=motor.c")
    assert is_motor
    assert build("PLANT=motor.c") == (True, built_at)


def test_the_emulator_names_a_command_that_is_missing(lab):
    skip_without(emulate.missing_tools())
    output = lab.run("python", emulate.__file__, "lexci-mastr", "firmware", status=1)
    assert "lexci-mastr not found" in output and "chip" not in output


@pytest.fixture
def clone(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def test_make_goes_back_to_a_venv_that_failed_half_way(clone):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", clone / ".venv"], check=True)
    assert "-m venv .venv" in make(clone, "--dry-run", "run").stdout
    (clone / ".venv/bin/pip").touch()
    assert "-m venv .venv" not in make(clone, "--dry-run", "run").stdout


def test_make_refuses_an_old_python_before_it_makes_a_venv(clone, monkeypatch):
    (clone / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 10, 12)")
    monkeypatch.setenv("PYTHONPATH", str(clone))
    done = make(clone, "run", f"PYTHON={sys.executable}")
    assert done.returncode != 0 and "is not Python 3.11 or newer" in done.stdout
    assert not (clone / ".venv").exists()
