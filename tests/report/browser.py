"""Headless Chromium with no network at all."""

import os
import subprocess

from benchmarks.harness.browser import Browser
from tests.programs import need_programs, skip_without

_NO_NETWORK = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]


def offline_browser(profile):
    need_programs("chromium", "unshare")
    if subprocess.run([*_NO_NETWORK, "true"], capture_output=True).returncode:
        skip_without(["the right to make a network namespace"])
    return Browser(profile, _NO_NETWORK)
