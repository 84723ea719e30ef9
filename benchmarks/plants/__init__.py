"""The plants and tasks that the benchmarks run on."""
