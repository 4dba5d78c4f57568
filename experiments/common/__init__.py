"""The flags and the output that the programs share."""
