"""A search space: the YAML file and its meaning."""
