"""Connects a driver to the user's Ray cluster, or to a Ray that stays on this machine."""

import contextlib
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lexci.core.address import Address
from lexci.core.errors import UsageError
from lexci.fleet.cleanup import cleared_afterwards

_LONGEST_TEMP = 20  # characters: Ray's sockets lie deep in it, and their paths end at 107
_OBJECT_STORE_BYTES = 512 * 2**20  # for shipped files alone; episodes do not pass through Ray


def confine(folder: Path) -> dict[str, str]:
    """The environment under which Ray reaches for nothing beyond loopback.

    Turning usage statistics off is not enough. These lean on Ray's internals: read its source
    again before the bound on its version is raised.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or it finds its address by a public server's
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",  # or it reports that it does not report
        "HOME": str(folder),  # without that file there, it probes the clouds' metadata services
        "PYTHONUSERBASE": site.getuserbase(),  # which would move with the home
        "RAY_TMPDIR": str(folder),
        "RAY_kill_child_processes_on_worker_exit": "false",  # they stop by themselves, in order
        "RAY_AUTH_MODE": "token",  # or any user of this machine could run code through it
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


@contextlib.contextmanager
def short_folder() -> Iterator[Path]:
    place = None if len(tempfile.gettempdir()) <= _LONGEST_TEMP else "/tmp"
    with tempfile.TemporaryDirectory("", "lexci-", place, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextlib.contextmanager
def connected(address: str | None, key: str, cpus: int) -> Iterator[dict[str, str] | None]:
    """Call it before anything imports Ray. `cpus` are those of a local one.

    Gives the environment for the user's programs, or None where that is each node's own.
    """
    users = dict(os.environ)
    with short_folder() as folder, cleared_afterwards(folder):
        os.chdir(folder)  # Ray would put the current folder first on its workers' paths
        os.environ.update({"RAY_USAGE_STATS_ENABLED": "0"} if address else confine(folder))
        if address and address != "auto":
            _require_answer(address, key)
        import ray

        options: dict[str, Any] = {"address": address}
        if address is None:
            options = {
                "address": "local",
                "_node_ip_address": "127.0.0.1",
                "include_dashboard": False,
                "num_cpus": cpus,
                "num_gpus": 0,
                "resources": {"TPU": 0},  # looking for one asks a metadata service
                "object_store_memory": _OBJECT_STORE_BYTES,
            }
        try:
            try:
                ray.init(**options, log_to_driver=False)
            except (ConnectionError, ray.exceptions.AuthenticationError) as error:
                raise UsageError(
                    f"{key}: cannot join Ray: {' '.join(str(error).split())}"
                ) from None
            yield None if address else users
        finally:
            ray.shutdown()


def reserving(resources: Mapping[str, float]) -> dict[str, Any]:
    """Ray's options for an actor with these resources."""
    others = dict(resources)
    return {
        "num_cpus": others.pop("CPU", 0),
        "num_gpus": others.pop("GPU", 0),
        "memory": int(others.pop("memory", 0)) or None,
        "resources": others,
    }


def _require_answer(address: str, key: str) -> None:
    """Ray would go on trying for many minutes."""
    try:
        socket.create_connection(Address.parse(address), timeout=10).close()
    except OSError as error:
        problem = (error.strerror or str(error)).lower()
        raise UsageError(f"{key}: no Ray answers at {address}: {problem}") from None
