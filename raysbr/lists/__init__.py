"""From a model's scores to a user's list, in stages. Evaluation and serving share them."""
