"""Firmware at the end of a serial line."""
