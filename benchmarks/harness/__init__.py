"""What the benchmarks share: processes, figures and pictures."""
