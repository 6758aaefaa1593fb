// The kernels around the matrix products of a neural network.
#include "timed.h"

using namespace timed;

constexpr int kWidth = 1024;

__device__ float block_sum(float value) {
    __shared__ float sums[8];
    for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(wl::kFullWarp, value, step);
    __syncthreads();
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
    __syncthreads();
    value = 0;
    for (float sum : sums) value += sum;
    return value;
}

__global__ void normalise(const float4* in, float4* out) {
    const float4 v = in[column()];
    const float mean = block_sum(v.x + v.y + v.z + v.w) / kWidth;
    const float scale = rsqrtf(block_sum(v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w) / kWidth - mean * mean);
    out[column()] = {(v.x - mean) * scale, (v.y - mean) * scale, (v.z - mean) * scale, (v.w - mean) * scale};
}

__global__ void softmax(const float* in, float* out) {
    float sum = 0;
    for (int i = threadIdx.x; i < kWidth; i += blockDim.x) sum += __expf(in[blockIdx.x * kWidth + i]);
    sum = block_sum(sum);
    for (int i = threadIdx.x; i < kWidth; i += blockDim.x)
        out[blockIdx.x * kWidth + i] = __expf(in[blockIdx.x * kWidth + i]) / sum;
}

__global__ void gelu(int n, float* values) {
    for (int i = column(); i < n; i += gridDim.x * blockDim.x) {
        const float x = values[i];
        values[i] = 0.5f * x * (1 + tanhf(0.7978846f * (x + 0.044715f * x * x * x)));
    }
}

__global__ void adam(float* weights, float* first, float* second, const float* gradients) {
    const int i = column();
    const float g = gradients[i], m = 0.9f * first[i] + 0.1f * g, v = 0.999f * second[i] + 0.001f * g * g;
    first[i] = m;
    second[i] = v;
    weights[i] -= 0.001f * m / (sqrtf(v) + 1e-8f);
}

__global__ void embed(int rows, const float* choices, const float4* table, float4* out) {
    out[row() * 32 + threadIdx.x] = table[int(choices[row()] * rows) * 32 + threadIdx.x];
}

__global__ void embed_backward(int rows, const float* choices, const float* gradients, float* table) {
    for (int i = threadIdx.x; i < 128; i += 32)
        atomicAdd(&table[int(choices[row()] * rows) * 128 + i], gradients[row() * 128 + i]);
}

__global__ void max_pool(const float* in, float* out) {
    const float* corner = in + row() * 4 * kWidth + column() * 2;
    out[row() * kWidth + column()] = fmaxf(fmaxf(corner[0], corner[1]), fmaxf(corner[2 * kWidth], corner[2 * kWidth + 1]));
}

__global__ void column_sums(const float* in, float* out) {
    float sum = 0;
    for (int i = 0; i < 64; ++i) sum += in[(row() * 64 + i) * kWidth + column()];
    atomicAdd(&out[column()], sum);
}

int main(int argc, char** argv) {
    wl::start("layers", argc, argv);
    constexpr int rows = 4096, n = rows * kWidth;
    float *a = array(n), *b = array(n), *c = array(n), *d = array(n);
    const dim3 block(32, 8);
    embed<<<dim3(1, n / 128 / 8), block>>>(n / 128, a, reinterpret_cast<float4*>(b), reinterpret_cast<float4*>(c));
    embed_backward<<<dim3(1, n / 128 / 8), block>>>(n / 128, a, b, d);
    normalise<<<rows, 256>>>(reinterpret_cast<float4*>(a), reinterpret_cast<float4*>(b));
    softmax<<<rows, 256>>>(b, c);
    gelu<<<1024, 256>>>(n, b);
    adam<<<n / 256, 256>>>(a, b, c, d);
    max_pool<<<dim3(kWidth / 32, rows / 32), block>>>(a, b);
    column_sums<<<dim3(kWidth / 256, rows / 64), 256>>>(c, d);
    return finish();
}
