"""How a sweep's driver bears kills, and many trials:

python -m benchmarks.driver kills [--count 20]
python -m benchmarks.driver workers --data FOLDER_OF_A_READY_MADE_SPLIT
python -m benchmarks.driver scale [--count 1000]
"""

import argparse
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from devtools.processes import (
    RAYSBR,
    SMALL,
    assert_whole,
    background,
    family,
    kill_driver,
    kill_workers,
    trials_in,
    wait_for,
)

KILLED_TRIALS = 100


def sweep(out: str, trials: int, epochs: int) -> list[object]:
    options = ["--out", out, "--name", "s", "--trials", trials, "--epochs", epochs]
    return [*RAYSBR, "sweep", "srgnn", *SMALL, *options]


def kills(count: int) -> None:
    """Two kills in three come while trials run. The others come at any time from the start."""
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as out:
        command, kept = sweep(out, KILLED_TRIALS, 30), {}

        def epochs() -> int:
            return sum(len(trial.epochs) for trial in trials_in(out, "s"))

        for number in range(1, count + 1):
            before = epochs()
            with background(*command) as driver:
                started = time.monotonic()
                if number % 3:
                    wait_for(lambda before=before: epochs() > before)
                time.sleep(rng.uniform(0, 0.5 if number % 3 else 9))
                assert driver.poll() is None, "the sweep ended before all kills were made"
                seconds = time.monotonic() - started
                kill_driver(driver)
            for trial in trials_in(out, "s"):
                earlier = kept.get(trial.id, [])
                assert trial.epochs[: len(earlier)] == earlier, "a recorded epoch was lost"
                kept[trial.id] = trial.epochs
            print(
                f"kill {number} at {seconds:.1f} s: {len(kept)} trials, {epochs()} epochs",
                flush=True,
            )
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        assert not any(t.error for t in assert_whole(out, "s", KILLED_TRIALS).trials.values())
        print(f"All {KILLED_TRIALS} trials ended, each once in MLflow with its whole curve.")


def workers(folder: Path) -> None:
    """Every worker is killed every 20 seconds, though an epoch may take longer."""
    with tempfile.TemporaryDirectory() as out:
        command = [*RAYSBR, "sweep", "srgtm", "--out", out, "--name", "s", "--trials", 2]
        command += ["--data", folder / "train.*", "--test-data", folder / "test.*"]
        started, killed = time.monotonic(), 0
        with background(*command, "--epochs", 1) as driver:
            while driver.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    driver.wait(20)
                killed += kill_workers(family(driver))
        seconds, trials = time.monotonic() - started, assert_whole(out, "s", 2).trials.values()
    longest = max(epoch.seconds for trial in trials for epoch in trial.epochs)
    failed = sum(bool(trial.error) for trial in trials)
    print(
        f"{killed} workers were killed in {seconds:.0f} s. The longest epoch took {longest:.0f} s."
    )
    print(f"{failed} of {len(trials)} trials and final fits failed.")


def scale(count: int) -> None:
    with tempfile.TemporaryDirectory() as out:
        samples = []
        with background(*sweep(out, count, 1)) as driver:
            process = psutil.Process(driver.pid)
            while driver.poll() is None:
                trials = len(list(Path(out, "s", "trials").glob("*.json")))
                cpu, memory = sum(process.cpu_times()[:2]), process.memory_info().rss
                samples.append((trials, time.monotonic(), cpu, memory))
                time.sleep(0.5)
        assert_whole(out, "s", count)
    print("Trials      Wall ms a trial  Driver CPU ms a trial  Driver MB")
    for fifth in range(5):
        low, high = max(count * fifth // 5, 20), count * (fifth + 1) // 5
        part = [sample for sample in samples if low <= sample[0] < high]
        trials, wall, cpu = (part[-1][index] - part[0][index] for index in range(3))
        memory = statistics.median(sample[3] for sample in part) / 1e6
        print(
            f"{low:>4}-{high:<6}{1000 * wall / trials:>16.0f}"
            f"{1000 * cpu / trials:>23.0f}{memory:>11.0f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["kills", "workers", "scale"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--count", type=int)
    options = parser.parse_args()
    if options.what == "kills":
        kills(options.count or 20)
    elif options.what == "workers":
        workers(options.data)
    else:
        scale(options.count or 1000)
