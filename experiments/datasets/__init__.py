"""Readers of published data, and programs that derive new sets from it."""
