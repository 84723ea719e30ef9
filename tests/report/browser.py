"""Headless Chromium with no network, driven through its DevTools pipe."""

import base64
import json
import os
import subprocess

from tests.programs import need_programs, skip_without

_NO_NETWORK = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
_FLAGS = [
    *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    *("--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe", "--hide-scrollbars"),
]
_PIPES = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null'


class Browser:
    """`requests` and `complaints` are those of the page that was opened last."""

    def __init__(self, profile):
        need_programs("chromium", "unshare")
        if subprocess.run([*_NO_NETWORK, "true"], capture_output=True).returncode:
            skip_without(["the right to make a network namespace"])
        command = [*_NO_NETWORK, "sh", "-c", _PIPES, "sh", "chromium", *_FLAGS]
        self._process = subprocess.Popen(
            [*command, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "HOME": str(profile)},
        )
        self._unread, self._events, self._session = b"", [], {}
        page = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **page)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        size = {"width": 1240, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def close(self):
        self._process.stdin.close()  # which ends it
        try:
            self._process.wait(30)
        finally:
            self._process.kill()
            self._process.stdout.close()

    def open(self, path):
        self._events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self._heard("Page.loadEventFired"):
            self._events.append(self._receive())
        return self

    def js(self, expression):
        """Its value, once the page has drawn what was asked of it before."""
        options = {"awaitPromise": True, "returnByValue": True}
        settled = f"new Promise(requestAnimationFrame).then(() => ({expression}))"
        answer = self.call("Runtime.evaluate", expression=settled, **options)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def text(self, selector="body"):
        return self.js(f"document.querySelector({json.dumps(selector)}).innerText")

    def screenshot(self):
        """The whole page, as a PNG."""
        clip = {"x": 0, "y": 0, "width": 1240, "height": self.js("document.body.scrollHeight")}
        options = {"captureBeyondViewport": True, "clip": {**clip, "scale": 1}}
        return base64.b64decode(self.call("Page.captureScreenshot", **options)["data"])

    @property
    def requests(self):
        urls = [event["request"]["url"] for event in self._heard("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith(("data:", "blob:"))]

    @property
    def complaints(self):
        """Exceptions, console output, and all that the page's security policy has blocked."""
        return self._heard("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")

    def call(self, method, **parameters):
        message = {"id": 1, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while "id" not in (answer := self._receive()):
            self._events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def _heard(self, *methods):
        return [event["params"] for event in self._events if event["method"] in methods]

    def _receive(self):
        while b"\0" not in self._unread:
            data = self._process.stdout.read1(2**20)
            assert data, "Chromium has ended"
            self._unread += data
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
