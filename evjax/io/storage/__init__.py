"""Files that evjax writes: archives, the cache, models and outputs; and the checkpoints that it reads."""
