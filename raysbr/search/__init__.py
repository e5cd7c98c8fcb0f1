"""What to try next and what to stop. The only package that imports Optuna."""

import warnings

# Importing Optuna in a notebook asks for the widgets of a progress bar that is never shown.
warnings.filterwarnings("ignore", "IProgress not found")
