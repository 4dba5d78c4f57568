"""Distances and labels to a fitted classifier."""
