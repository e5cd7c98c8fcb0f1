"""Versions of the packages that decide a result."""

import platform

__version__ = "0.3.0.dev0"
PACKAGES = ("torch", "numpy", "pandas", "pyarrow", "ray", "optuna", "mlflow")


def package_versions() -> dict[str, str]:
    from importlib import metadata  # Not at the top, so that `--help` starts at once.

    versions = {"python": platform.python_version(), "raysbr": __version__}
    return versions | {package: metadata.version(package) for package in PACKAGES}
