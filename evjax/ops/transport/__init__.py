"""Optimal transport: the earth mover's distance, assignment, and their solvers."""
