"""Imagined steps: an ensemble that learns the plant and its reward, and rollouts in it."""
