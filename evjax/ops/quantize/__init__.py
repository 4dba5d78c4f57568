"""Vocabularies: codebooks and Gaussian mixtures, and the encodings that they give."""
