"""lexci as users install it: from a wheel, and from git in the light form for a bench.

These tests need a package index, as `make test` itself does.
"""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.processes import ROOT, free_address, read_summary

SHORT = ("--set", "stop.steps=200", "--set", "validation.episodes=1")


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """What git would hand out, as a repository of its own."""
    copy = tmp_path / "source"
    ignored = [line.strip("/") for line in (ROOT / ".gitignore").read_text().split()]
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".git", *ignored))
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "all"]):
        call("git", *arguments, cwd=copy)
    return copy


def new_environment(folder):
    venv.create(folder, symlinks=True)
    return folder / "bin"


def install(environment, *arguments):
    pip = (sys.executable, "-m", "pip", "--python", environment / "python")
    call(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", *arguments)


def test_an_installed_lexci_runs_the_pendulum_from_any_folder(lab, source):
    environment = new_environment(lab.folder / "venv")
    call(sys.executable, "-m", "build", "--outdir", lab.folder / "dist", source)  # via the sdist
    install(environment, "--no-deps", *lab.folder.glob("dist/*.whl"))
    shutil.rmtree(source)
    # Torch takes minutes to install. A plain path lends this environment's packages, but not the
    # checkout, which only a .pth file in that folder points to.
    [packages] = (lab.folder / "venv").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    location = call(
        environment / "python", "-c", "import lexci; print(lexci.__file__)", cwd=lab.folder
    )
    assert location.startswith(str(packages))

    uncompiled = "--set", "algorithm.fused=false", "--set", "training.updates_per_step=0.1"
    lab.run(environment / "lexci-master", "pendulum", "--listen=127.0.0.1:0", *SHORT, *uncompiled)
    [run] = lab.folder.glob("runs/pendulum-*")
    assert read_summary(run)["steps"] == 200
    lab.start(environment / "lexci", "ui", run).wait_for("token=")  # it has read its page's files
    lab.run(environment / "lexci", "init", "mine")
    assert "Ready to train" in lab.run(environment / "lexci", "check", "mine/experiment.yaml")


def test_the_light_install_serves_a_master_and_checks_a_bench(lab, source):
    environment = new_environment(lab.folder / "venv")
    install(environment, "--requirement", source / "minion_stubs/requirements.txt")
    install(environment, "--no-deps", f"git+file://{source}")
    assert not list((lab.folder / "venv").glob("lib/*/site-packages/torch"))

    address = free_address()
    flags = ("--run-dir", "run", "--minions", "0", "--listen", address, *SHORT)
    assert "light install" in lab.run(environment / "lexci-master", "pendulum", *flags, status=2)
    master = lab.start("lexci-master", "pendulum", *flags)
    lab.run(environment / "lexci-minion", "--master", address)
    master.expect(0)
    assert read_summary(lab.folder / "run")["steps"] == 200

    lab.run(environment / "lexci", "init", "mine")
    assert "Ready to train" in lab.run(environment / "lexci", "check", "mine/experiment.yaml")
    lab.run(environment / "lexci", "init", "bus", "--kind", "can")
    advice = lab.run(environment / "lexci", "check", "bus/experiment.yaml", status=2)
    assert 'run pip install "cantools' in advice and "[can]" not in advice
    assert "mean return" in lab.run(environment / "lexci", "eval", "run")
    assert "finished" in lab.run(environment / "lexci", "status", "run", "--json")
