"""System programs that some tests need."""

import os
import shutil

import pytest


def need_programs(*names):
    skip_without([name for name in names if shutil.which(name) is None])


def skip_without(missing):
    """Under CI, which installs them, the test fails instead."""
    if missing:
        outcome = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        outcome(f"needs {', '.join(missing)}; .ci/run shows how to install that")
