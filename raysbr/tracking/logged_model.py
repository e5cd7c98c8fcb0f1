"""Packs a saved model as an MLflow pyfunc model."""

import json
import tempfile
import warnings
import zipfile
from importlib import metadata
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType, Array

from raysbr.record.folder import Folder

# raysbr itself travels in an archive: a requirement of that name would be looked up on PyPI.
REQUIRED = (
    "mlflow", "torch", "numpy", "pandas", "psutil", "pyarrow", "pydantic", "safetensors", "scipy",
    "fsspec", "typing-extensions",
)  # fmt: skip
_PACKAGE = Path(__file__).parent.parent
_IDS, _NUMBERS = Array(DataType.string), Array(DataType.double)
_GIVEN = Array(AnyType())  # ids or times, as text or numbers, which the recommender checks
SIGNATURE = ModelSignature(
    inputs=Schema(
        [
            ColSpec(_GIVEN, "items"),
            ColSpec(_GIVEN, "times", required=False),
            ColSpec(_IDS, "types", required=False),
            ColSpec(DataType.string, "domain", required=False),
            ColSpec(_GIVEN, "other_items", required=False),
            ColSpec(_GIVEN, "other_times", required=False),
            ColSpec(_IDS, "other_types", required=False),
            ColSpec(_GIVEN, "only", required=False),
            ColSpec(_GIVEN, "exclude", required=False),
        ]
    ),
    outputs=Schema(
        [
            ColSpec(_IDS, "items"),
            ColSpec(_NUMBERS, "scores"),
            ColSpec(_IDS, "unknown"),
            ColSpec(DataType.boolean, "popular"),
        ]
    ),
    params=ParamSchema([ParamSpec("top", "long", 20), ParamSpec("exclude_seen", "boolean", False)]),
)


def pack_model(saved: Folder, target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        local = Folder.at(scratch) / "model"
        for name in saved.names():
            local.write(name, saved.read(name) or b"")
        described = json.loads(local.read("model.json") or b"")
        config = described["config"]
        configs = [config, *(member["params"] for member in config.get("members", ()))]
        domain = described["domains"][any(each.get("direction") == "second" for each in configs)]
        example = {"items": domain["items"][:3]}
        if len(described["domains"]) > 1:
            example["domain"] = domain["name"]
        mlflow.pyfunc.save_model(
            str(target),
            python_model=str(_PACKAGE / "tracking" / "served_model.py"),
            artifacts={"model": str(local), "code": _archive_package(Path(scratch, "raysbr.zip"))},
            signature=SIGNATURE,
            input_example=pd.DataFrame([example]),
            pip_requirements=[f"{p}=={metadata.version(p).split('+')[0]}" for p in REQUIRED],
        )


def _archive_package(target: Path) -> str:
    """One upload, where MLflow's `code_paths` would make one of each file."""
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(_PACKAGE.rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts:
                archive.write(file, file.relative_to(_PACKAGE.parent))
    return str(target)
