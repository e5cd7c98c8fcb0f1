"""Tune and ablate session-based recommenders on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from raysbr.versions import __version__ as __version__

if TYPE_CHECKING:
    from raysbr.api import (
        Result,
        evaluate_model,
        inspect_log,
        load_result,
        refit_model,
        run_ablation,
        run_comparison,
        run_suite,
        run_sweep,
        simulate_shop,
        train_model,
    )
    from raysbr.serving.loading import load_recommender

__all__ = [
    "Result",
    "evaluate_model",
    "inspect_log",
    "load_recommender",
    "load_result",
    "refit_model",
    "run_ablation",
    "run_comparison",
    "run_suite",
    "run_sweep",
    "simulate_shop",
    "train_model",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts without torch."""
    if name not in __all__:
        raise AttributeError(f"module 'raysbr' has no attribute {name!r}")
    home = "raysbr.serving.loading" if name == "load_recommender" else "raysbr.api"
    return getattr(import_module(home), name)
