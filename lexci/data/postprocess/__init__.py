"""Turns episodes into batches: pure functions."""
