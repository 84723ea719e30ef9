"""A network namespace with nothing but loopback. Ray and Chromium are started nowhere else."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

_HOLD = "ip link set lo up && echo ready && exec cat"
# As root, and as anyone else, who is root only within a user namespace.
_WAYS = (((), ()), (("--map-root-user",), ("--user", "--preserve-credentials")))


class NoNamespaceError(RuntimeError):
    pass


@contextlib.contextmanager
def isolated() -> Iterator[list[str]]:
    """Gives the words to put before a command, so that it runs there."""
    said = b""
    for making, entering in _WAYS:
        command = ["unshare", "--net", *making, "sh", "-c", f"PATH=$PATH:/usr/sbin:/sbin; {_HOLD}"]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as holder:
            assert holder.stdout is not None
            if (said := holder.stdout.readline()) != b"ready\n":
                continue
            # A kernel may give each namespace idle tunnel devices, but no route through them.
            routes = Path(f"/proc/{holder.pid}/net/route").read_text().splitlines()[1:]
            if any(not route.startswith("lo\t") for route in routes):
                raise NoNamespaceError(f"the namespace has routes beyond loopback: {routes}")
            yield ["nsenter", "--target", str(holder.pid), "--net", *entering]
            return
    raise NoNamespaceError(f"cannot make a network namespace: {said.decode().strip()}")
