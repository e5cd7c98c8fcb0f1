"""Each limit, in a process with a cap on its memory and its CPU time."""

import gzip
import resource

import numpy as np
import pandas as pd
import pytest

from devtools.processes import RAYSBR, run

pytestmark = pytest.mark.slow


def capped(words, folder, code):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (150,) * 2)

    done = run(*RAYSBR, *words.split(), code=code, cwd=folder, preexec_fn=cap)
    return done.stdout + done.stderr


def histories(folder, lengths, items):
    rng, user = np.random.default_rng(0), np.repeat(np.arange(len(lengths)), lengths)
    log = pd.DataFrame({"session": user, "item": rng.integers(items, size=len(user))})
    log = log.assign(ts=1_700_000_000 + log.index, domain=rng.choice(["a", "b"], len(user)))
    log.to_csv(folder / "log.csv", index=False)


@pytest.mark.parametrize(
    "model",
    [
        "itemknn",
        "stan",
        "mifn --epochs 1 --set dim=4 --set max_length=2 "
        "--set batch_size=2048 --set entities=4 --set neighbors=1",
    ],
)
def test_a_crawler_with_200_000_events(model, tmp_path):
    histories(tmp_path, [200_000, *[12] * 100], items=30_000)
    assert "only the latest 1,000" in capped(
        f"train {model} --data log.csv --threads 1", tmp_path, 0
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("sweep dcmi --data log.csv --set max_length=1000", "Lower max_length"),
        ("train dcmi --data log.csv --set max_length=1000", "Lower max_length"),
        ("sweep srgnn --set batch_size=1000000000", "limit is 65,536"),
        ("ablate srgtm --seeds 1000000000", "--seeds must be from 1 to 100"),
        ("inspect --data expands.csv.gz", "100 times its size"),
    ],
)
def test_input_past_a_limit_is_refused(words, cause, tmp_path):
    histories(tmp_path, [3000] * 20, items=500)
    rows = gzip.compress(b"1,1\n" * 2**22)
    (tmp_path / "expands.csv.gz").write_bytes(gzip.compress(b"session,item\n") + rows * 200)
    assert cause in capped(words, tmp_path, 2)
