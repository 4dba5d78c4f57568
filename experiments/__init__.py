"""Studies and benchmarks. Run each from the checkout with `python -m experiments.NAME`."""
