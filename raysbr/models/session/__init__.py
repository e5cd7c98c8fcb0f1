"""Neural models of one domain."""
