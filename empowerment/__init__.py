"""State graphs as flat arrays, and the measures on them."""
