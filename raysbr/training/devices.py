"""Where a worker runs: its device, threads and place among the workers."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import torch

from raysbr.errors import InputError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class Placement:
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    workers: int = 1


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: PyTorch finds no CUDA device")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.device(name)


def memory_of(device: torch.device) -> int:
    """In bytes, whether in use or not."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    total = psutil.virtual_memory().total
    return total if limit == "max" else min(total, int(limit))


@contextmanager
def with_threads(count: int) -> Iterator[None]:
    """For a caller's process, whose own setting comes back afterwards."""
    if count < 1:
        raise InputError(f"threads must be 1 or more, not {count}")
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def tune_process(threads: int) -> None:
    """Process-wide settings for a process that is there to train."""
    torch.set_num_threads(threads)
    # Softmax tails underflow into denormals, which slow matrix products several times over.
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each step's large buffers go back to the kernel and are faulted in again.
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 1 << 30)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that glibc accepts
