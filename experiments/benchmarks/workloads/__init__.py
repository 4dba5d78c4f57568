"""What `experiments.benchmarks.ops` times. Each module has `cases()`, which yields `timing.Case`s."""
