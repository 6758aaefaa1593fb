// Support for programs that exist only to be timed: long kernels on large arrays, whose results nobody reads.
#pragma once

#include "../workload.h"

namespace timed {

__global__ void randomise(float* values, int n) {
    const uint32_t i = blockIdx.x * blockDim.x + threadIdx.x, hash = (i * 0x9e3779b1u ^ i >> 7) * 0x85ebca6bu;
    if (i < n) values[i] = ((hash ^ hash >> 15) & 0xffffff) * 0x1p-24f;
}

// Device memory with values from 0 to 1.
inline float* array(int n) {
    float* values = nullptr;
    CUDA_CHECK(cudaMalloc(&values, n * sizeof(float)));
    randomise<<<wl::ceil_div(n, 1024), 1024>>>(values, n);
    return values;
}

__device__ inline int column() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int row() { return blockIdx.y * blockDim.y + threadIdx.y; }

inline int finish() {
    CHECK_LAUNCH();
    CUDA_CHECK(cudaDeviceSynchronize());
    return 0;
}

}  // namespace timed
