from types import SimpleNamespace

import pytest
from serial.urlhandler import protocol_socket


@pytest.fixture(autouse=True)
def _no_pause_after_closing(monkeypatch):
    """pyserial sleeps for 0.3 s when it closes a socket, such as the simulated CAN adapter's."""
    monkeypatch.setattr(protocol_socket, "time", SimpleNamespace(sleep=lambda _: None))
