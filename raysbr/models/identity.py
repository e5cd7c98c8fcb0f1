"""A digest of the code that decides a model's results, so that edited code reuses no trial."""

import ast
import hashlib
import re
from functools import cache
from pathlib import Path

from raysbr.models.registry import PLUGINS, model_class

_ROOT = Path(__file__).parent.parent.parent
_IMPORT = re.compile(r"from (raysbr\.models[\w.]*) import (\w+)")
# Every model runs through these. Of what they import, only the model's own parts count.
_SHARED = (
    "data/batches", "data/features",
    "data/protocol/folds", "metrics", "models/ensemble", "models/counting/stan",
    "training/evaluation", "training/lists", "training/optimizer", "training/ranking",
    "training/trainer",
)  # fmt: skip


def code_digest(name: str) -> str:
    """Comments, docstrings and layout play no part. A user's own source is in the model's name."""
    files = {_ROOT / "raysbr" / f"{each}.py" for each in _SHARED}
    if name in PLUGINS:
        waiting = [file for source in PLUGINS[name].files.values() for file in _imported(source)]
    else:
        waiting = [_file_of(model_class(name).__module__)]
    seen: set[Path] = set()
    while waiting:
        if (file := waiting.pop()) not in seen:
            seen.add(file)
            waiting += _imported(_code(file))
    return hashlib.sha256("".join(map(_code, sorted(files | seen))).encode()).hexdigest()[:12]


def _imported(source: str) -> list[Path]:
    modules = (each for pair in _IMPORT.findall(source) for each in (pair[0], ".".join(pair)))
    return [file for file in map(_file_of, modules) if file.is_file()]


def _file_of(module: str) -> Path:
    return _ROOT.joinpath(*module.split(".")).with_suffix(".py")


@cache
def _code(file: Path) -> str:
    tree = ast.parse(file.read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree)
