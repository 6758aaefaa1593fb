"""Triton kernels, checked against NumPy: `python3 main.py [SCALE]`. It needs Triton and NumPy, but not PyTorch.

Its last lines are those of the CUDA workloads. Before them it prints each kernel's own seconds.
"""

import ctypes
import math
import sys
import time
from collections.abc import Callable
from typing import Any

import kernels
import numpy as np
import triton
import triton.language as tl

Array = np.ndarray[Any, Any]

driver = ctypes.CDLL("libcuda.so.1")
random = np.random.default_rng(1)
seconds = {"kernel": 0.0, "host": 0.0}


def finish(verdict: str) -> None:
    print(f"kernel_seconds {seconds['kernel']:.9f}\nhost_seconds {seconds['host']:.9f}\n{verdict}")
    sys.exit(0 if verdict.startswith("PASS") else 1)


def call(name: str, *arguments: object) -> None:
    if status := getattr(driver, name)(*arguments):
        finish(f"FAIL triton: {name} gave error {status}")


class Buffer:
    """A copy of an array on the GPU, with the two members that Triton asks of a tensor."""

    def __init__(self, array: Array) -> None:
        self.array, self.address = array, ctypes.c_uint64()
        self.dtype = getattr(tl, array.dtype.name)
        self.size = ctypes.c_size_t(array.nbytes)
        call("cuMemAlloc_v2", ctypes.byref(self.address), self.size)
        call("cuMemcpyHtoD_v2", self.address, array.ctypes, self.size)

    def data_ptr(self) -> int:
        return self.address.value

    def read(self) -> Array:
        array = np.empty_like(self.array)
        call("cuMemcpyDtoH_v2", array.ctypes, self.address, self.size)
        return array


def normal(dtype: str, *shape: int) -> tuple[Buffer, Array]:
    """Random values on the GPU, and the same in double precision for the reference."""
    array = random.standard_normal(shape, np.float32).astype(dtype)
    return Buffer(array), array.astype(np.float64)


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(1, keepdims=True))
    return np.asarray(powers / powers.sum(1, keepdims=True))


def check(
    kernel: Any,
    grid: tuple[int, ...],
    arguments: list[object],
    dtype: str,
    reference: Callable[[], Array],
    slack: float,
) -> None:
    """Launches a kernel whose first argument is its result, which may be off by a rounding to f16 and by `slack`."""
    start = time.perf_counter()
    wanted = reference()
    seconds["host"] += time.perf_counter() - start
    out = Buffer(np.full(wanted.shape, 12345, dtype))
    # The first launch compiles. Enough follow on a large input for the GPU's time to hide Python's.
    repeats = min(scale, 20)
    for launches in (1, repeats):
        start = time.perf_counter()
        for _ in range(launches):
            kernel[grid](out, *arguments)
        call("cuCtxSynchronize")
    taken = (time.perf_counter() - start) / repeats
    seconds["kernel"] += taken
    print(f"{kernel.__name__} {taken:.9f}")
    if not np.allclose(out.read(), wanted, rtol=0 if dtype == "int32" else 2e-3, atol=slack):
        finish(f"FAIL triton: {kernel.__name__} is off by {np.abs(out.read() - wanted).max()}")


scale = int(sys.argv[1]) if len(sys.argv) > 1 else 1
context = ctypes.c_void_p()
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
call("cuCtxSetCurrent", context)
scratch = Buffer(np.zeros(1 << 22, np.int8))
triton.set_allocator(lambda size, alignment, stream: scratch)

rows, width = 8 * scale * scale, 784
x, host_x = normal("float32", rows, width)
check(kernels.softmax, (rows,), [x, width, 1024], "float32", lambda: softmax(host_x), 1e-7)

(h, host_h), (w, host_w) = normal("float16", rows, width), normal("float16", width)
check(
    kernels.layer_norm,
    (rows,),
    [h, w, width, 1024],
    "float16",
    lambda: (host_h - host_h.mean(1, keepdims=True)) / np.sqrt(host_h.var(1, keepdims=True) + 1e-5) * host_w,
    1e-4,
)

height, width, depth = 128 * (scale + 1), 128 * scale, 64 * scale + 144
(a, host_a), (b, host_b) = normal("float16", height, depth), normal("float16", depth, width)
for kernel, sizes in (kernels.matmul, [width, depth]), (kernels.matmul_by_descriptors, [height, width, depth]):
    check(kernel, (height // 128, width // 128), [a, b, *sizes, 128, 32], "float16", lambda: host_a @ host_b, 1e-2)

queries, keys, head = 256 * scale * 4, 64 * (scale + 3), 64
(q, host_q), (k, host_k), (v, host_v) = (normal("float16", length, head) for length in (queries, keys, keys))
check(
    kernels.attention,
    (queries // 64,),
    [q, k, v, keys, math.log2(math.e) / 8, head, 64],
    "float16",
    lambda: softmax(host_q @ host_k.T / 8) @ host_v,
    2e-3,
)

numbers = random.integers(-1000, 1000, (rows, 512), np.int32)
check(kernels.sorted_sums, (rows,), [Buffer(numbers), 512], "int32", lambda: np.sort(numbers).cumsum(1), 0)
finish("PASS triton")
