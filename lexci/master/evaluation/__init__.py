"""Judges policies during a run: validation, the best policy, and the gate."""
