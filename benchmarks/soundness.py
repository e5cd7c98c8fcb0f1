"""The tables on the defaults in docs/accuracy.md. Every figure is on validation, on one thread.

    python -m benchmarks.soundness DATA_FOLDER [--only defaults widths ...] [--cache FOLDER]

With --cache, a run that is there is not made again, and several processes share the work.
"""

import argparse
import json
import statistics
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from benchmarks.public_data import food_kitchen, ready_made
from raysbr.data.dataset import Dataset
from raysbr.jobs.train_once import train_once
from raysbr.models.registry import model_class
from raysbr.spaces.files import load_space
from raysbr.training.devices import tune_process

SPARSE, WEEK, DENSE, PAIR = "sparse", "yoochoose-100k", "yoochoose-1-64", "amazon-food-kitchen"
SHORT = {"epochs": 4}  # half of DCMI's default, for time
Row = tuple[str, str, dict[str, Any], int]  # data set, model, settings, seeds
TABLES: dict[str, list[Row]] = {
    "defaults": [
        (data, model, {}, 1 if data == DENSE or model == "stan" else 3)
        for data in (SPARSE, WEEK, DENSE)
        for model in ("stan", "srgtm", "srgnn", "csrm", "narm")
    ]
    + [(SPARSE, "stan", {"fallback": "popular"}, 1), (SPARSE, "srgtm", {"fallback": "popular"}, 3)]
    + [(PAIR, "stan", {}, 1), (PAIR, "dcmi", {}, 3)],
    "thresholds": [
        (data, model, {"min_item_count": count} | (SHORT if model == "dcmi" else {}), 1)
        for data, neural in ((SPARSE, "srgnn"), (WEEK, "srgnn"), (PAIR, "dcmi"))
        for model in (neural, "stan")
        for count in (2, 5)
    ],
    "widths": [
        *((SPARSE, m, {"dim": d}, 3) for d in (64, 192, 512) for m in ("srgtm", "srgnn", "narm")),
        *((PAIR, "dcmi", {"dim": d} | SHORT, 3) for d in (64, 192)),
    ],
    "length": [
        *((data, "srgtm", {"epochs": 8}, 1) for data in (SPARSE, WEEK, DENSE)),
        (PAIR, "dcmi", {"epochs": 16}, 1),
    ],
}


@cache
def data_set(folder: Path, name: str) -> Dataset:
    if name == SPARSE:
        return ready_made(folder / "retailrocket", min_prefix=2, train_fraction=1 / 8)
    if name == PAIR:
        return food_kitchen(folder)
    return ready_made(folder / name)


def run(options: argparse.Namespace, row: Row, seed: int) -> dict[str, Any] | None:
    """None while another process is making this run."""
    data, model, settings, _ = row
    file = options.cache / "-".join(map(str, [data, model, *settings, *settings.values(), seed]))
    try:
        with FileLock(f"{file}.lock", blocking=False):
            if not file.exists():
                config = model_class(model).Config(**load_space(model, fixed=settings).defaults)
                result = train_once(model, config, data_set(options.data, data), seed=seed)
                file.write_text(json.dumps(result))
    except Timeout:
        return None
    return json.loads(file.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--sets", nargs="+", default=[SPARSE, WEEK, DENSE, PAIR])
    parser.add_argument("--cache", type=Path)
    options, scratch = parser.parse_args(), tempfile.TemporaryDirectory()
    options.cache = options.cache or Path(scratch.name)
    options.cache.mkdir(parents=True, exist_ok=True)
    tune_process(1)
    print("| Data | Model | Settings | Seeds | Recall@20 / MRR@20 | Range of Recall@20 |")
    for row in (row for name in options.only for row in TABLES[name] if row[0] in options.sets):
        if results := [each for seed in range(row[3]) if (each := run(options, row, seed))]:
            recalls, mrrs = (
                [100 * each["validation"][f"{metric}_at_20"] for each in results]
                for metric in ("recall", "mrr")
            )
            means = f"{statistics.mean(recalls):.2f} / {statistics.mean(mrrs):.2f}"
            cells = [*row[:3], len(results), means, f"{max(recalls) - min(recalls):.2f}"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
