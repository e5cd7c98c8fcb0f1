"""A digest of the code that decides a trial's result, so that edited code reuses no trial."""

import ast
import hashlib
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# Whole packages, since a model can reach any of their files. The readers are left out: what they
# make of a log is in its fingerprint.
_DECIDING = (
    "data/*.py",
    "data/protocol/**/*.py",
    "lists/**/*.py",
    "metrics.py",
    "models/**/*.py",
    "training/**/*.py",
)


def code_digest() -> str:
    """Comments, docstrings and layout play no part. A user's own source is in the model's name."""
    files = sorted(file for pattern in _DECIDING for file in _PACKAGE.glob(pattern))
    return hashlib.sha256("".join(map(_code, files)).encode()).hexdigest()[:12]


@cache
def _code(file: Path) -> str:
    tree = ast.parse(file.read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree)
