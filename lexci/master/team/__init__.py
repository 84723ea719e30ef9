"""A run with several policies: each has its own config, trainer and jobs."""
