// The kernels of kernels.c as people write them in CUDA.
#include "kernels.h"

constexpr int kThreads = 256;

static float* on_device(const float* host, int n) {
    float* device;
    cudaMalloc(&device, n * sizeof(float));
    cudaMemcpy(device, host, n * sizeof(float), cudaMemcpyHostToDevice);
    return device;
}

static void to_host(float* host, const float* device, int n) {
    cudaMemcpy(host, device, n * sizeof(float), cudaMemcpyDeviceToHost);
}

__global__ void saxpy_kernel(int n, float a, const float* x, float* y) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

static void saxpy(int n, float a, const float* x, float* y) {
    float* result = on_device(y, n);
    saxpy_kernel<<<(n + kThreads - 1) / kThreads, kThreads>>>(n, a, on_device(x, n), result);
    to_host(y, result, n);
}

__device__ float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(~0u, value, distance);
    return value;
}

// A grid-stride loop, shuffles, and one atomic for each block.
__global__ void reduction_kernel(int n, const float* x, float* total) {
    __shared__ float sums[kThreads / 32];
    float sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += x[i];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    sum = warp_sum(threadIdx.x < kThreads / 32 ? sums[threadIdx.x] : 0);
    if (threadIdx.x == 0) atomicAdd(total, sum);
}

static float reduction(int n, const float* x) {
    float sum = 0, *total = on_device(&sum, 1);
    reduction_kernel<<<min((n + kThreads - 1) / kThreads, 1024), kThreads>>>(n, on_device(x, n), total);
    to_host(&sum, total, 1);
    return sum;
}

// The points are numbered in one sequence, as `collapse(2)` numbers them.
__global__ void stencil_kernel(int width, int height, const float* in, float* out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x, x = 1 + i % (width - 2), y = 1 + i / (width - 2);
    if (y < height - 1) out[y * width + x] = SMOOTHED(in, y * width + x, width);
}

static void stencil(int width, int height, const float* in, float* out) {
    float* result = on_device(out, width * height);
    const int blocks = ((width - 2) * (height - 2) + kThreads - 1) / kThreads;
    stencil_kernel<<<blocks, kThreads>>>(width, height, on_device(in, width * height), result);
    to_host(out, result, width * height);
}
