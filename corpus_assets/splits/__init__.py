"""Which documents a split holds, and in which order."""
