"""Heat diffusion, a reduction and a sparse field in Taichi, on the GPU, against NumPy."""

# mypy: allow-untyped-decorators, allow-untyped-defs, allow-untyped-calls

import numpy as np
import taichi as ti

ti.init(arch=ti.cuda, enable_fallback=False, offline_cache=False, device_memory_GB=0.25)
SIZE = 48
old, new = ti.field(ti.f32, (SIZE, SIZE)), ti.field(ti.f32, (SIZE, SIZE))
sparse = ti.field(ti.i32)
ti.root.pointer(ti.i, 16).dense(ti.i, 8).place(sparse)


@ti.kernel
def diffuse():
    for i, j in ti.ndrange((1, SIZE - 1), (1, SIZE - 1)):
        new[i, j] = (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]) / 4
    for i, j in ti.ndrange((1, SIZE - 1), (1, SIZE - 1)):
        old[i, j] = new[i, j]


@ti.kernel
def energy() -> ti.f32:
    total = 0.0
    for i, j in old:
        total += ti.sin(old[i, j]) ** 2
    return total


@ti.kernel
def active_cells() -> ti.i32:
    for i in range(3):
        sparse[i * 40] = 1
    count = 0
    for _ in sparse:
        count += 1
    return count


heat = np.random.default_rng(1).random((SIZE, SIZE), dtype=np.float32)
old.from_numpy(heat)
for _ in range(10):
    diffuse()
    heat[1:-1, 1:-1] = (heat[:-2, 1:-1] + heat[2:, 1:-1] + heat[1:-1, :-2] + heat[1:-1, 2:]) / 4
np.testing.assert_allclose(old.to_numpy(), heat, rtol=1e-5)
np.testing.assert_allclose(energy(), (np.sin(heat) ** 2).sum(), rtol=1e-4)
assert active_cells() == 3 * 8
