"""Kernels, classifiers, low-rank recovery and ranking metrics."""
