"""The solvers behind `emd`."""
