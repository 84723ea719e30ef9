"""Headless Chromium, driven through its DevTools pipe.

It has a network namespace of its own, since no flag keeps it from probing its route to the
internet. The port of each page that it visits is forwarded from there to this machine's loopback.
"""

import base64
import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from benchmarks.harness.isolation import isolated
from benchmarks.harness.proxy import Proxy

_FLAGS = [
    *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *("--remote-debugging-pipe", "--hide-scrollbars"),
]
_PIPES = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null'
_HAND_OUT_A_LISTENER = """import socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno()])"""


class Browser:
    """`requests` and `complaints` are those of the page that was opened last.

    Without `records` there are no `requests`, whose record would add to the page's memory.
    """

    def __init__(self, profile: Path, records: bool = True) -> None:
        self._network = contextlib.ExitStack()
        self._inside = self._network.enter_context(isolated())
        self._forwarded: set[int] = set()
        command = [*self._inside, "sh", "-c", _PIPES, "sh", "chromium", *_FLAGS]
        self.process = subprocess.Popen(
            [*command, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "HOME": str(profile)},
        )
        self._commands: Any = self.process.stdin
        self._answers: Any = self.process.stdout
        self._unread = b""
        self._events: list[dict[str, Any]] = []
        self._session: dict[str, str] = {}
        page = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **page)
        for domain in ("Page", "Runtime", "Log", *["Network"] * records):
            self.call(f"{domain}.enable")
        self.resize(1240, 900)

    def close(self) -> None:
        self._commands.close()  # which ends it
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self._answers.close()
            self._network.close()

    def resize(self, width: int, height: int, touch: bool = False) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": touch}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.call("Emulation.setTouchEmulationEnabled", enabled=touch)

    def open(self, path: Path) -> Self:
        return self.visit(path.as_uri())

    def visit(self, url: str) -> Self:
        if (port := urlsplit(url).port) and port not in self._forwarded:
            self._forward(port)
        self._events.clear()
        self.call("Page.navigate", url=url)
        while not self.heard("Page.loadEventFired"):
            self._events.append(self._receive())
        return self

    def js(self, expression: str) -> Any:
        """Its value, once the page has drawn what was asked of it before."""
        options = {"awaitPromise": True, "returnByValue": True}
        settled = f"new Promise(requestAnimationFrame).then(() => ({expression}))"
        answer = self.call("Runtime.evaluate", expression=settled, **options)
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{expression}: {answer}")
        return answer["result"].get("value")

    def text(self, selector: str = "body") -> str:
        return str(self.js(f"document.querySelector({json.dumps(selector)}).innerText"))

    def screenshot(self, whole: bool = True) -> bytes:
        """Of the whole page or of the window, as a PNG."""
        width, height = self.js("[innerWidth, document.body.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        options = {"captureBeyondViewport": True, "clip": clip} if whole else {}
        return base64.b64decode(self.call("Page.captureScreenshot", **options)["data"])

    @property
    def requests(self) -> list[str]:
        urls = [event["request"]["url"] for event in self.heard("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith(("data:", "blob:"))]

    @property
    def complaints(self) -> list[Any]:
        """Exceptions, console output, and all that the page's security policy has blocked."""
        return self.heard("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")

    def call(self, method: str, **parameters: Any) -> Any:
        message = {"id": 1, "method": method, "params": parameters, **self._session}
        self._commands.write(json.dumps(message).encode() + b"\0")
        self._commands.flush()
        while "id" not in (answer := self._receive()):
            self._events.append(answer)
        if "error" in answer:
            raise RuntimeError(f"{method}: {answer}")
        return answer["result"]

    def heard(self, *methods: str) -> list[Any]:
        return [event["params"] for event in self._events if event["method"] in methods]

    def _forward(self, port: int) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            command = [*self._inside, sys.executable, "-S", "-c", _HAND_OUT_A_LISTENER, str(port)]
            subprocess.run(command, stdin=theirs.fileno(), check=True)
            [descriptor] = socket.recv_fds(ours, 1, 1)[1]
        proxy = Proxy(lambda: f"127.0.0.1:{port}", socket.socket(fileno=descriptor))
        self._network.callback(proxy.close)
        self._forwarded.add(port)

    def _receive(self) -> Any:
        while b"\0" not in self._unread:
            if not (data := self._answers.read1(2**20)):
                raise RuntimeError("Chromium has ended")
            self._unread += data
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
