"""The CUDA tests, then training steps on simulated clicks. It needs no network, Ray or MLflow:

python -m benchmarks.cuda
"""

import argparse
import os
import sys
from pathlib import Path

import pytest
import torch

from benchmarks.generated import generated_fold
from benchmarks.steps import Ours, median_speeds
from raysbr.training.devices import tune_process

WORK = {"srgnn": 1, "narm": 1, "srgtm": 1, "dcmi": 2}  # with their domains


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="`cpu` checks this command itself")
    device = os.environ["RAYSBR_TEST_DEVICE"] = parser.parse_args().device
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device")
    tune_process(1)
    failed = pytest.main(
        ["--noconftest", "-q", str(Path(__file__).parent.parent / "tests" / "cuda")]
    )
    print(f"Default steps on {device}, on simulated clicks with 20,000 items")
    for model, domains in WORK.items():
        fold = generated_fold(20_000, events=200_000, domains=domains)
        for size in (256, 2048):
            runners = {
                p: Ours(model, fold, device, batch_size=size, precision=p) for p in ("fp32", "bf16")
            }
            speeds = median_speeds(runners, size * (1 if device == "cpu" else 20))
            print(
                f"  {model}, batch {size}:",
                ", ".join(f"{s:,.0f}/s in {p}" for p, s in speeds.items()),
            )
    sys.exit(failed)


if __name__ == "__main__":
    main()
