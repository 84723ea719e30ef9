"""Turns the policy's action into the one to try."""
