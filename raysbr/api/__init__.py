"""The commands as Python calls. `import raysbr` offers them."""

from raysbr.api.experiments import load_result, run_ablation, run_comparison, run_suite, run_sweep
from raysbr.api.jobs import evaluate_model, inspect_log, refit_model, simulate_shop, train_model
from raysbr.experiments.result import Result

__all__ = [
    "Result",
    "evaluate_model",
    "inspect_log",
    "load_result",
    "refit_model",
    "run_ablation",
    "run_comparison",
    "run_suite",
    "run_sweep",
    "simulate_shop",
    "train_model",
]
