"""What `experiments.benchmark` times: each module has `cases()`, which yields `experiments.timing.Case`s."""
