"""Compiles loops over tensors with Numba, at their first use, and keeps the result on disk."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

# A Python float would turn a loop's arithmetic into fp64, at half the speed.
ZERO, ONE, TWO, SHORTEST = map(np.float32, (0, 1, 2, 1e-12))
_LOG2_E, _LN_2, _LOWEST, _HIGHEST = map(np.float32, (math.log2(math.e), math.log(2), -127, 126))
_C2, _C3, _C4, _C5, _C6 = (np.float32(1 / math.factorial(n)) for n in range(2, 7))
# Sums may be reordered, so that they vectorise. NaN still spreads, since it must fail a trial.
# A loop that both stores and sums is vectorised only if its arrays lie apart, so its rounding can
# depend on their addresses. A short one therefore sums in a second loop, or stores into `scratch`.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "_nrt": False,  # Kernels allocate nothing, and counting references would triple their time.
}
_AHEAD, _CACHE_LINE = 6, 64
_MARGIN = 128  # numbers, which is more than a vectorised loop takes at once
_HELPERS: list[Callable[..., Any]] = []
Function = TypeVar("Function", bound=Callable[..., Any])
Array = Any  # what a kernel sees of a tensor


def helper(function: Function) -> Function:
    """Makes a function callable from kernels."""
    _HELPERS.append(function)
    return function


def kernel(function: Any) -> Callable[..., Any]:
    """It takes tensors, and writes into contiguous ones. A bf16 tensor arrives as its bits."""

    @cache
    def compiled(has_bf16: bool) -> Callable[..., Any]:
        # A name for each signature: processes that cache two under one name can mix them up.
        twin = FunctionType(function.__code__, function.__globals__)
        twin.__qualname__ = f"{function.__name__}_{'bf16' if has_bf16 else 'fp32'}_{_digest()}"
        dispatcher = _numba().njit(**_OPTIONS)(twin)
        with suppress(RuntimeError):  # No folder is writable, so each process compiles anew.
            dispatcher.enable_caching()
        return dispatcher

    def call(*arguments: Any) -> Any:
        has_bf16, converted = False, []
        for each in arguments:
            if (kind := type(each)) is Tensor or kind is nn.Parameter:
                if each.dtype is torch.bfloat16:
                    has_bf16, each = True, each.view(torch.uint16)
                each = np.ascontiguousarray(each.numpy())
            elif kind is float:
                each = np.float32(each)
            converted.append(each)
        return compiled(has_bf16)(*converted)

    return call


@cache
def _digest() -> str:
    """A digest of this package.

    Numba notices edits to a kernel's own file, but not to its helpers'.
    """
    sources = (file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


def scratch(size: int) -> Array:
    """Room for fp32 numbers, at a distance from every other array."""
    return np.empty(size + 2 * _MARGIN, np.float32)[_MARGIN:-_MARGIN]


def require(fits: bool, what: str) -> None:
    if not fits:
        raise ValueError(f"the shapes do not fit: {what}")


def wide(stored: Any) -> Any:
    """In a kernel: an element of a bf16 or fp32 tensor, as fp32."""
    raise NotImplementedError


def narrow(value: Any, array: Array) -> Any:
    """In a kernel: an fp32 value as an element of this bf16 or fp32 tensor."""
    raise NotImplementedError


def _touch(address: int) -> None:
    """In a kernel: starts loading this address into the cache. It cannot fail."""
    raise NotImplementedError


@cache
def _numba() -> Any:
    """Imports and sets up Numba. That happens late, since serving and GPUs never need it."""
    import numba
    from llvmlite import ir
    from numba.extending import intrinsic, overload, register_jitable

    @overload(wide)
    def _wide(stored: Any) -> Any:
        def from_bits(stored: Any) -> Any:
            return np.uint32(stored << 16).view(np.float32)

        def same(stored: Any) -> Any:
            return stored

        return from_bits if stored == numba.uint16 else same

    @overload(narrow)
    def _narrow(value: Any, array: Array) -> Any:
        def to_bits(value: Any, array: Array) -> Any:
            return np.uint16(np.uint32(np.float32(value).view(np.uint32) + 0x8000) >> 16)

        def same(value: Any, array: Array) -> Any:
            return value

        return to_bits if array.dtype == numba.uint16 else same

    @intrinsic
    def llvm_prefetch(typing_context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            pointer, number = ir.PointerType(ir.IntType(8)), ir.IntType(32)
            kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
            function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
            for_reading_data_into_all_caches = number(0), number(3), number(1)
            builder.call(
                function,
                [builder.inttoptr(arguments[0], pointer), *for_reading_data_into_all_caches],
            )

        return numba.void(numba.int64), generate

    @overload(_touch)
    def _prefetch(address: Any) -> Any:
        def call(address: Any) -> Any:
            llvm_prefetch(address)  # type: ignore[call-arg]

        return call

    for each in _HELPERS:
        register_jitable(**_OPTIONS, forceinline=True)(each)
    return numba


@helper
def exp(x: Any) -> Any:
    """The exponential to 7 digits, and 0 far below.

    The C library's would keep a loop from vectorising.
    """
    power = x * _LOG2_E
    power = _LOWEST if power < _LOWEST else power
    power = _HIGHEST if power > _HIGHEST else power
    whole = np.rint(power)
    r = (power - whole) * _LN_2
    series = ONE + r * (ONE + r * (_C2 + r * (_C3 + r * (_C4 + r * (_C5 + r * _C6)))))
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@helper
def sigmoid(x: Any) -> Any:
    return ONE / (ONE + exp(-x))


@helper
def checked(row: int, table: Array) -> int:
    """Kernels check no bounds by themselves, so every index that a model supplies passes here."""
    if row < 0 or row >= len(table):
        raise IndexError("an index is outside its table")
    return row


@helper
def fetch_ahead(table: Array, rows: Array, place: int) -> None:
    """Rows that lie anywhere in a large table are otherwise waited for, one by one."""
    if place + _AHEAD < len(rows):
        start = np.int64(table.ctypes.data) + rows[place + _AHEAD] * table.strides[0]
        for offset in range(0, table.strides[0], _CACHE_LINE):
            _touch(start + offset)


@helper
def dot(first: Array, row: int, second: Array, other: int) -> Any:
    total = ZERO
    for j in range(first.shape[1]):
        total += first[row, j] * wide(second[other, j])
    return total


@helper
def add_row(sink: Array, row: int, factor: Any, source: Array, other: int) -> None:
    for j in range(sink.shape[1]):
        sink[row, j] += factor * wide(source[other, j])


@helper
def flipped(bits: Any) -> Any:
    """Turns an fp32 number's bits into an integer of the same order, and back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@helper
def ordered(value: Any) -> Any:
    return flipped(np.float32(value).view(np.int32))
