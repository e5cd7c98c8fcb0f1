"""RecBole and release 0.1.0, each in a process of its own that trains when it is its turn."""

import dataclasses
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.steps import WARM_UP_CASES
from raysbr.data.protocol.folds import Fold

HERE = Path(__file__).parent
RELEASE = "b83d098"
RECBOLE_NEEDS = (
    "torch==2.13.0 numpy<2 pandas<3 scipy<1.14 scikit-learn pyyaml tqdm colorlog colorama "
    "tensorboard thop tabulate texttable psutil setuptools"
)


class Rival:
    def __init__(self, batch_size: int) -> None:
        self.batch_size = batch_size
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)

    def start(self, python: Path, script: str, fold: Fold, *arguments: str) -> None:
        self.process = subprocess.Popen(
            [python, "-W", "ignore", HERE / script, self.folder, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(self.folder)},
            text=True,
        )
        assert self._answer() == len(fold.catalogues[0]), "both must score the same catalogue"

    def _answer(self) -> float:
        assert self.process.stdout
        return float(self.process.stdout.readline())

    def seconds(self, steps: int) -> float:
        print(steps, file=self.process.stdin, flush=True)
        return self._answer()

    def close(self) -> None:
        self.process.communicate()


class RecBole(Rival):
    def __init__(self, model: str, fold: Fold, environment: Path) -> None:
        super().__init__(batch_size=100)
        python = environment.resolve() / "bin" / "python"
        if not python.exists():
            install = [python, "-m", "pip", "install", "--quiet"]
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
            subprocess.run([*install, *RECBOLE_NEEDS.split()], check=True)
            subprocess.run([*install, "--no-deps", "recbole==1.2.1"], check=True)
        _write_cases(fold, self.folder / "cases")
        self.start(python, "recbole_worker.py", fold, model.upper())
        self.seconds(5)


class Release(Rival):
    """It gets today's cases and every one of today's settings that it knows."""

    def __init__(self, model: str, fold: Fold, config: Any) -> None:
        super().__init__(config.batch_size)
        archive = subprocess.check_output(["git", "archive", RELEASE, "raysbr"], cwd=HERE.parent)
        subprocess.run(["tar", "-x"], input=archive, cwd=self.folder, check=True)
        (self.folder / "fold").write_bytes(pickle.dumps(dataclasses.asdict(fold)))
        settings = json.dumps(config.sized(len(fold.fitted)).model_dump())
        self.start(Path(sys.executable), "release_worker.py", fold, model, settings)
        self.seconds(WARM_UP_CASES // self.batch_size)

    def evaluation_seconds(self) -> float:
        return self.seconds(0)


def _write_cases(fold: Fold, folder: Path) -> None:
    stream = fold.fitted.streams[0]
    lines = ["session_id:token\titem_id_list:token_seq\titem_id:token"]
    for case, (start, end) in enumerate(zip(stream.start, stream.end, strict=True)):
        clicks = " ".join(map(str, stream.item[max(start, end - 20) : end].tolist()))
        lines.append(f"{case}\t{clicks}\t{fold.fitted.target[case]}")
    folder.mkdir()
    (folder / "cases.train.inter").write_text("\n".join(lines))
    (folder / "cases.test.inter").write_text("\n".join(lines[:2]))
