"""Where trials run: Tune, Train and nodes. The only package that imports Ray."""
