"""How progress and results show in Jupyter."""
