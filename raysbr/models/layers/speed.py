"""Whether the layers may use compiled kernels and a lower precision just now."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_DTYPE: ContextVar[torch.dtype] = ContextVar("dtype", default=torch.float32)
_FUSED: ContextVar[bool] = ContextVar("fused", default=False)


@contextmanager
def with_compiled_kernels(dtype: torch.dtype = torch.float32) -> Iterator[None]:
    """Turns the compiled kernels on, for many batches. One request is not worth loading them."""
    tokens = _DTYPE.set(dtype), _FUSED.set(True)
    try:
        yield
    finally:
        _DTYPE.reset(tokens[0])
        _FUSED.reset(tokens[1])


def lowest_dtype() -> torch.dtype:
    return _DTYPE.get()


def is_fused(values: Tensor, also: torch.dtype = torch.float32) -> bool:
    """The kernels take fp32, and a few of them `also` another type."""
    fits = values.is_cpu and values.dtype in (torch.float32, also)
    return fits and _FUSED.get() and not torch.is_autocast_enabled("cpu")
