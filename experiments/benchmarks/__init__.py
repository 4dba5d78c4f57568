"""Programs that measure time and memory. Their figures are in docs/performance.md."""
