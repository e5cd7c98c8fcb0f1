"""From a request, the stored manifest and an earlier sweep to a plan. Nothing here writes."""
