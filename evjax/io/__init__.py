"""Files: videos, sets, the cache and the model."""
