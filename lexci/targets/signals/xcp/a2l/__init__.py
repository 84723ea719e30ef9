"""Reads an A2L file (ASAM MCD-2 MC), which says where an ECU keeps its variables."""
