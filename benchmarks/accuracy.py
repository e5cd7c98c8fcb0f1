"""The tables of docs/accuracy.md: each model is fitted on one thread and scored on the test set.

    python -m benchmarks.accuracy DATA_FOLDER [--sets retailrocket] [--models narm stan]

The settings below were chosen with --validation, which leaves the test set alone.
"""

import argparse
import time
from pathlib import Path
from typing import Any

from benchmarks.public_data import ready_made
from raysbr.jobs.train_once import train_once
from raysbr.models.base import NeuralModel
from raysbr.models.registry import MODELS, model_class
from raysbr.spaces.files import load_space
from raysbr.training.devices import tune_process

SINGLE_DOMAIN = [
    name for name, kind in MODELS.items() if not (kind.cross_domain or kind.needs_items)
]
SETS = {"yoochoose-1-64": SINGLE_DOMAIN, "retailrocket": ["srgtm", "srgnn", "niser", "stan"]}
MIN_PREFIX = {"yoochoose-1-64": 1, "retailrocket": 2}
# Without raysbr's additions, so that each figure is the paper's architecture's own.
EVERY_MODEL = {"fallback": "popular"}
NEURAL = {"input_skip": False, "width_scaling": False, "unit_fusion": False, "scale": 12}
NEURAL |= {"repeat_bonus": False, "dropout": 0.25, "batch_size": 512, "learning_rate": 0.007}
RECIPES: dict[str, dict[str, Any]] = {
    "yoochoose-1-64": NEURAL | {"epochs": 4, "label_smoothing": 0.2, "recency": 1.5},
    "retailrocket": NEURAL | {"epochs": 4},
}
PRESETS = {("retailrocket", "stan"): "paper-retailrocket"}
PUBLISHED = {
    "pop": "6.71 / 1.65",
    "itemknn": "51.60 / 21.81",
    "fpmc": "45.62 / 15.01",
    "gru4rec": "65.28 / 27.52",
    "narm": "68.32 / 28.63",
    "stamp": "68.74 / 29.67",
    "srgnn": "70.57 / 30.94",
    "sriem": "71.15 / 31.71",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--models", nargs="+", choices=SINGLE_DOMAIN)
    parser.add_argument("--validation", action="store_true")
    options = parser.parse_args()
    tune_process(1)
    period = "validation" if options.validation else "test"
    for name in options.sets:
        dataset = ready_made(options.data / name, min_prefix=MIN_PREFIX[name])
        print(f"\n{name}, {period}\n")
        print("| Model | Ours | Published | Fit | Scoring |\n|---|--:|--:|--:|--:|")
        for model in options.models or SETS[name]:
            kind = model_class(model)
            fixed = EVERY_MODEL | (RECIPES[name] if issubclass(kind, NeuralModel) else {})
            space = load_space(model, preset=PRESETS.get((name, model)), fixed=fixed)
            started = time.process_time()
            result = train_once(model, kind.Config(**space.defaults), dataset, period == "test")
            fit, metrics = result["cpu_seconds"], result[period]
            ours = f"{100 * metrics['recall_at_20']:.2f} / {100 * metrics['mrr_at_20']:.2f}"
            published = PUBLISHED.get(model, "") if name == "yoochoose-1-64" else ""
            scoring = time.process_time() - started - fit
            print(f"| `{model}` | {ours} | {published} | {fit:.0f} | {scoring:.0f} |", flush=True)


if __name__ == "__main__":
    main()
