"""Where trials run: Tune, Train and nodes. The only package that imports Ray."""

import logging

# Importing Ray in a notebook asks for widgets that are never shown.
logging.getLogger("ray.widgets.util").setLevel(logging.WARNING)
