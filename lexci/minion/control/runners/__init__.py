"""Runs episodes: on one stepped target, on copies of a simulator, or on a device."""
