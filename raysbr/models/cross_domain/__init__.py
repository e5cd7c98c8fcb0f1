"""Neural models of two domains."""
