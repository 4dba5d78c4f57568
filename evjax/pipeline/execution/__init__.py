"""Where work runs: this process, its workers, or a cluster. Nothing here changes a result."""
