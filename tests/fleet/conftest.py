import contextlib
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from benchmarks import two_nodes
from benchmarks.isolation import NoNamespaceError, isolated
from lexci.fleet.cluster import short_folder
from tests.processes import Lab, Process
from tests.programs import need_programs


@pytest.fixture(scope="session")
def namespace():
    """The prefix of a command that is to see nothing but loopback."""
    need_programs("unshare", "nsenter")
    with contextlib.ExitStack() as stack:
        try:
            prefix = stack.enter_context(isolated())
        except NoNamespaceError as error:
            pytest.skip(f"Ray is started only where it can reach nothing: {error}")
        yield prefix


@dataclass
class Cluster:
    process: Process
    address: str
    folder: Path  # has each node's state folder
    options: dict  # for a command that uses it

    def command(self, word):
        self.process.stdin.write(f"{word}\n".encode())
        self.process.stdin.flush()

    def minions(self, node="node-"):
        found = []
        for process in psutil.process_iter(["cmdline"]):
            line = " ".join(process.info["cmdline"] or ())
            if "lexci.cli.minion" in line and str(self.folder / node) in line:
                found.append(process)
        return found


@pytest.fixture(scope="session")
def cluster(namespace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with short_folder() as temporary, Lab(folder) as lab:
        options = {"env": two_nodes.environment(temporary), "prefix": namespace}
        script = "-P", two_nodes.__file__
        process = lab.start("python", *script, folder, stdin=subprocess.PIPE, **options)
        with process.stdin:
            process.wait_for("ready at ")
            yield Cluster(process, re.search(r"ready at (\S+)", process.output)[1], folder, options)
        process.wait(60)


@pytest.fixture
def marked(tmp_path, monkeypatch):
    """Finds the living processes that the test has started, whoever their parent is by now."""
    monkeypatch.setenv("LEXCI_TEST_MARK", str(tmp_path))
    monkeypatch.setenv("SPT_NOENV", "1")  # or Ray's workers write their titles over it

    def find():
        return [
            process
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get("LEXCI_TEST_MARK") == str(tmp_path)
            and process.pid != os.getpid()
        ]

    yield find
    for process in find():
        with contextlib.suppress(psutil.Error):
            process.kill()
