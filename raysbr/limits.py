"""Limits and defaults that both an option's declaration and the code behind it need."""

DEFAULT_OBJECTIVE = "mrr_at_20"
MOST_SEEDS = 100
MILLION = 1_000_000  # bounds an option that has no limit of its own
