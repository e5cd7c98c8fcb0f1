"""Versions of the packages that decide a result."""

import hashlib
import platform
from pathlib import Path

__version__ = "0.3.0.dev0"
PACKAGES = ("torch", "numpy", "pandas", "pyarrow", "ray", "optuna", "mlflow")
_PACKAGE = Path(__file__).parent


def package_versions() -> dict[str, str]:
    from importlib import metadata  # Not at the top, so that `--help` starts at once.

    versions = {"python": platform.python_version(), "raysbr": __version__}
    return versions | {package: metadata.version(package) for package in PACKAGES}


def space_files() -> list[Path]:
    """The built-in spaces. A wheel has them inside the package, and a checkout beside it."""
    inside = _PACKAGE / "search_spaces"
    return sorted((inside if inside.is_dir() else _PACKAGE.parent / "search_spaces").glob("*.yaml"))


def source_digest() -> str:
    """Tells an edited checkout from the copy of it that was installed elsewhere."""
    files = [*sorted(_PACKAGE.rglob("*.py")), *space_files()]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
