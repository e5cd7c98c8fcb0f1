"""Models that fit in one step, by counting."""
