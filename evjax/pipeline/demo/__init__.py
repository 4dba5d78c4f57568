"""The whole pipeline on generated videos."""
