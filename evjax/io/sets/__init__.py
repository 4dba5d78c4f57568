"""Sets of clips, from folders, lists and files of ready features."""

from evjax.io.sets.reading import read_joined, read_set
from evjax.io.sets.tables import table_bytes

__all__ = ["read_joined", "read_set", "table_bytes"]
