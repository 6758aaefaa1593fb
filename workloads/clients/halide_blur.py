"""A tiled blur and a histogram in Halide, on the GPU, against NumPy."""

import halide as hl
import numpy as np

target = hl.get_host_target().with_feature(hl.TargetFeature.CUDA).with_feature(hl.TargetFeature.CUDACapability80)
image = np.random.default_rng(1).integers(0, 256, (66, 130), dtype=np.int32)
source = hl.Buffer(image)
x, y, xi, yi = hl.Var(), hl.Var(), hl.Var(), hl.Var()

across, blur = hl.Func(), hl.Func()
across[x, y] = source[x, y] + source[x + 1, y] + source[x + 2, y]
blur[x, y] = (across[x, y] + across[x, y + 1] + across[x, y + 2]) / 9
blur.gpu_tile(x, y, xi, yi, 16, 8)
across.compute_at(blur, x).gpu_threads(x, y)
blurred = blur.realize([128, 64], target)
blurred.copy_to_host()
expected = sum(image[j : j + 64, i : i + 128] for j in range(3) for i in range(3)) // 9
np.testing.assert_array_equal(np.asarray(blurred), expected)

histogram, pixels = hl.Func(), hl.RDom([hl.Range(0, 130), hl.Range(0, 66)])
histogram[x] = 0
histogram[hl.clamp(source[pixels.x, pixels.y], 0, 255)] += 1
histogram.gpu_tile(x, xi, 32).update().atomic().gpu_blocks(pixels.y).gpu_threads(pixels.x)
counts = histogram.realize([256], target)
counts.copy_to_host()
np.testing.assert_array_equal(np.asarray(counts), np.bincount(image.ravel(), minlength=256))
