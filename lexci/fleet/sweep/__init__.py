"""Sweeps on Ray Tune. All that one knows is in its folder, as ordinary runs and plain text."""
