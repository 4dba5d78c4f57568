"""Frames to local descriptors with space-time positions, and descriptors to encodings."""
