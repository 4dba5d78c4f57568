"""Distances between encodings, and the space-time pyramid."""
