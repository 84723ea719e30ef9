"""Replay memory with its priorities, demonstrations and augmentation."""
