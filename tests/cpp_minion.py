"""Builds a copy of the C++ stub as a user does, once for all of pytest's workers."""

import os
import shutil
import subprocess

from filelock import FileLock

from tests.processes import ROOT
from tests.programs import need_programs

# Its first episode fails, its second trips, and its third waits in a step until a file exists.
TROUBLE = """
#include <unistd.h>
#include <fstream>
#include <stdexcept>
#include "target.h"

static int episode, step;
const Target::Observation Target::kTripBelow{-kOpen, -kOpen, -kOpen};
const Target::Observation Target::kTripAbove{kOpen, kOpen, 5};
Target::Observation Target::Reset(uint64_t) { ++episode, step = 0; return {}; }
void Target::SafeState() { std::ofstream("safe", std::ios::app) << episode; }
Target::Outcome Target::Step(const Action&) {
  if (++step == 4 && episode == 1) throw std::runtime_error("the encoder is unplugged \\xb5");
  if (step == 6 && episode == 3) {
    std::ofstream("waiting");
    while (access("go", F_OK) != 0) usleep(5000);
  }
  return {{0, 0, episode == 2 && step == 5 ? 6.0f : 0.0f}, -1, false};
}
"""


def build(tmp_path_factory):
    """The stub as it stands, and with a troubled target in place of its own."""
    need_programs("cmake", "make", "c++", "pkg-config", "protoc", "grpc_cpp_plugin")
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "my minion"
    programs = folder / "pendulum", folder / "build/minion"

    def cmake(*arguments):
        done = subprocess.run(["cmake", *arguments], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    with FileLock(folder.with_suffix(".lock")):
        if not all(program.exists() for program in programs):
            stub, ignored = ROOT / "minion_stubs/cpp", shutil.ignore_patterns("build")
            shutil.copytree(stub, folder, ignore=ignored, dirs_exist_ok=True)
            strict = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
            quick = "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_UNITY_BUILD=ON"
            cmake("-B", "build", f"-DLEXCI_DIR={ROOT}", strict, *quick)
            cmake("--build", "build")
            programs[1].rename(programs[0])
            (folder / "target.cpp").write_text(TROUBLE)
            cmake("--build", "build")
    return programs
