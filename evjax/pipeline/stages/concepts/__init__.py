"""Concepts: their annotation, their detectors, and the scores of the training videos."""
