"""Programs that measure accuracy. Their figures are in docs/results.md."""
