"""A user's model that breaks the first process to train it, as a fatal CUDA error does."""

import os
from pathlib import Path

import ray

from raysbr.models.session.srgnn import SrGnn


class Poisoning(SrGnn):
    def encode(self, batch):
        assert "py_executable" not in ray.get_runtime_context().runtime_env, "uv runs the workers"
        mark = Path(os.environ["POISONED_MARK"])
        if not mark.exists():
            mark.write_text(str(os.getpid()))
        if mark.read_text() == str(os.getpid()):
            raise RuntimeError("CUDA error: an illegal memory access was encountered\nA hint.")
        return super().encode(batch)
