"""Starts headless Chromium for a test, or skips that."""

from benchmarks.harness.browser import Browser
from benchmarks.harness.isolation import NoNamespaceError
from tests.programs import need_programs, skip_without


def start_browser(profile, kind=Browser):
    need_programs("chromium", "unshare", "nsenter")
    try:
        return kind(profile)
    except NoNamespaceError:
        skip_without(["ip, and the right to make a network namespace"])
