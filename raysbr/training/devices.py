"""Where a worker runs: its device, threads and place among the workers."""

import ctypes
import gc
import logging
import os
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import torch

from raysbr.errors import InputError
from raysbr.record.schema import GpuMemory

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
DEVICE_FILES = Path("/dev")
CUDA_ERRORS = ("cuda error", "cudnn error", "cublas_status")
FULL_GPU_SIGNS = ("out of memory", "alloc_failed", "busy or unavailable")


@dataclass(frozen=True)
class Placement:
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    workers: int = 1


def pick_device(name: str) -> torch.device:
    if name not in ("auto", "cuda"):
        return torch.device(name)
    problem = cuda_problem(first_only=True)
    if problem and name == "cuda":
        raise InputError(f"--device cuda: PyTorch finds no CUDA device that it can use: {problem}")
    if problem and has_nvidia_gpu():
        logging.getLogger("raysbr").warning("Note: this runs on the CPU: %s.", problem)
    return torch.device("cpu" if problem else "cuda")


def cuda_problem(first_only: bool = False) -> str | None:
    """Why torch cannot use the GPUs. Only running a kernel shows that it has one for the card."""
    torch_name = f"torch {torch.__version__}"
    if not torch.backends.cuda.is_built():
        return f"{torch_name} is a build without CUDA, so it cannot use a GPU"
    try:
        with warnings.catch_warnings(action="ignore"):
            for index in range(1 if first_only else max(torch.cuda.device_count(), 1)):
                _run_kernel(index)
    except Exception as error:
        if is_gpu_full(str(error)):
            return None  # Other work has it for now.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        return f"{torch_name}, built for CUDA {torch.version.cuda}, cannot use the GPU: {cause}"
    return None


def gpu_names() -> list[str]:
    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def release_memory(device: torch.device) -> None:
    """Hands what an earlier trial held back to those that share the GPU, and forgets its peak."""
    if device.type == "cuda":
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)


def gpu_memory(device: torch.device) -> GpuMemory | None:
    if device.type != "cuda":
        return None
    free, total = torch.cuda.mem_get_info(device)
    beside = total - free - torch.cuda.memory_reserved(device)
    return GpuMemory(peak=torch.cuda.max_memory_reserved(device) / total, beside=beside / total)


def is_fatal_cuda_error(message: str) -> bool:
    """After such an error, every CUDA call of the process may fail."""
    return any(sign in message.lower() for sign in CUDA_ERRORS) and not is_gpu_full(message)


def _run_kernel(index: int) -> None:
    torch.ones(1, device=f"cuda:{index}").add_(1).item()


def is_gpu_full(message: str) -> bool:
    return any(sign in message.lower() for sign in FULL_GPU_SIGNS)


def has_nvidia_gpu() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(DEVICE_FILES.glob("nvidia[0-9]*"))


def memory_of(device: torch.device) -> int:
    """In bytes, whether in use or not."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    total = psutil.virtual_memory().total
    return total if limit == "max" else min(total, int(limit))


@contextmanager
def with_threads(count: int) -> Iterator[None]:
    """Sets the threads in a caller's process, whose own setting comes back afterwards."""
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
