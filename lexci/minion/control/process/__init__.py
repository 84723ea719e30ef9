"""The control side as a process of its own, for hardware and real-time targets."""
