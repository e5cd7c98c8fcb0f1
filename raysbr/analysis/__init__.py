"""Statistics and results, as values that follow from the record."""
