"""A driver: lexci's way to a DAQ card, an instrument or anything else that has a Python library.

As it stands this simulates a sticky valve. Replace the parts marked YOURS with calls to your
library. Use physical units throughout. All calls come from one thread, one at a time.
"""

from lexci.targets.examples.live_valve import LiveValve


class Card:
    def __init__(self, channel: str) -> None:
        """Open the device, with the config's options. Nothing may move, so write nothing."""
        self.channel = channel
        self.device = LiveValve()  # YOURS

    def read(self) -> dict[str, float]:
        """The newest value of each signal that the plant gives. Leave out one that has failed."""
        return self.device.read()  # YOURS: such as {"flow": 41.7, "cycles": 8112}

    def write(self, values: dict[str, float]) -> None:
        """Set every signal under the config's `safe`, and the heartbeat. Raise if that fails."""
        self.device.write(values)  # YOURS: gets such as {"valve": 54, "enable": True, ...}

    def close(self) -> None:
        """YOURS: release the device, and leave its outputs as they are."""
