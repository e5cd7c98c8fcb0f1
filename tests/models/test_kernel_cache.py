"""Numba's cache only saves time: it is never needed, and never stale."""

import shutil
import sys

import pytest

from devtools.processes import ROOT, run

pytestmark = pytest.mark.slow
SCRIPT = """
import torch
from raysbr.models.layers.fused.item_rows import unit_rows
print(unit_rows(torch.full((1, 4), 3.0), torch.zeros(1, dtype=torch.long))[0, 0].item())
"""


@pytest.fixture
def fused(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(ROOT / "raysbr", tmp_path / "raysbr", ignore=ignored)
    return copy / "models/layers/fused"


def first_number(folder):
    return float(run(sys.executable, "-c", SCRIPT, cwd=folder).stdout)


def test_kernels_run_where_no_folder_can_be_written(fused, tmp_path, monkeypatch):
    # Nobody can make a folder where a file lies, not even root.
    (fused / "__pycache__").touch()
    for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.setenv(name, str(fused / "__pycache__" / "below"))
    assert first_number(tmp_path) == pytest.approx(0.5)


def test_an_edited_helper_is_compiled_again(fused, tmp_path):
    assert first_number(tmp_path) == pytest.approx(0.5)
    assert list(fused.glob("__pycache__/*.nbc"))
    source = (fused / "jit.py").read_text()
    (fused / "jit.py").write_text(source.replace("    return total\n", "    return 4 * total\n"))
    assert first_number(tmp_path) == pytest.approx(0.25)
