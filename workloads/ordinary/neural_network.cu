// A small inference pipeline: a register-tiled linear layer with GELU, layer norm, softmax, and int8 quantisation.
#include <cfloat>

#include "../workload.h"

constexpr int kWidth = 96, kTile = 32, kEach = 4;

template <class T>
__host__ __device__ T gelu(T x) {
    return x / 2 * (1 + tanh(T(0.7978845608) * (x + T(0.044715) * x * x * x)));
}

__global__ void __launch_bounds__(64)
    linear(const float* __restrict__ in, const float* __restrict__ weights, float* __restrict__ out) {
    __shared__ __align__(16) float a[kTile][kTile + 4], b[kTile][kTile];
    const int t = threadIdx.x, row = t / 8 * kEach, column = t % 8 * kEach;
    float sums[kEach][kEach] = {};
    for (int step = 0; step < kWidth; step += kTile) {
        for (int r = t / 8; r < kTile; r += 8) {
            *reinterpret_cast<float4*>(&a[r][column]) =
                *reinterpret_cast<const float4*>(&in[(blockIdx.y * kTile + r) * kWidth + step + column]);
            *reinterpret_cast<float4*>(&b[r][column]) =
                *reinterpret_cast<const float4*>(&weights[(step + r) * kWidth + blockIdx.x * kTile + column]);
        }
        __syncthreads();
#pragma unroll 8
        for (int k = 0; k < kTile; ++k)
            for (int i = 0; i < kEach; ++i)
                for (int j = 0; j < kEach; ++j) sums[i][j] += a[row + i][k] * b[k][column + j];
        __syncthreads();
    }
    for (int i = 0; i < kEach; ++i)
        for (int j = 0; j < kEach; ++j)
            out[(blockIdx.y * kTile + row + i) * kWidth + blockIdx.x * kTile + column + j] = gelu(sums[i][j]);
}

template <class Combine>
__device__ float across_block(float value, Combine combine) {
    __shared__ float of_warp[kWidth / 32];
    for (int mask = 16; mask; mask >>= 1) value = combine(value, __shfl_xor_sync(wl::kFullWarp, value, mask));
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    return combine(combine(of_warp[0], of_warp[1]), of_warp[2]);
}

__global__ void normalise_and_softmax(float* rows) {
    const auto add = [](float a, float b) { return a + b; };
    float& element = rows[blockIdx.x * kWidth + threadIdx.x];
    float x = element - across_block(element, add) / kWidth;
    x *= rsqrtf(across_block(x * x, add) / kWidth + 1e-5f);
    x = __expf(x - across_block(x, [](float a, float b) { return fmaxf(a, b); }));
    element = __fdividef(x, across_block(x, add));
}

__global__ void quantise(const float2* in, char2* out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const auto narrow = [](float x) { return max(-128, min(127, __float2int_rn(x * 4096) - 128)); };
    out[i] = make_char2(narrow(in[i].x), narrow(in[i].y));
}

int main(int argc, char** argv) {
    const int rows = 4 * kTile * wl::start("neural_network", argc, argv), n = rows * kWidth;
    wl::Random random;
    const auto input = random.reals(n, -1, 1), weights = random.reals(kWidth * kWidth, -0.3, 0.3);
    wl::Buffer<float> d_input(input), d_weights(weights), d_output(n);
    wl::Buffer<signed char> d_bytes(n);
    wl::time_kernels([&] {
        linear<<<dim3(kWidth / kTile, rows / kTile), 64>>>(d_input.get(), d_weights.get(), d_output.get());
        normalise_and_softmax<<<rows, kWidth>>>(d_output.get());
        quantise<<<rows, kWidth / 2>>>(d_output.as<float2>(), d_bytes.as<char2>());
    });

    std::vector<double> want(n);
    wl::time_host([&] {
        for (int row = 0; row < rows; ++row) {
            double *x = &want[row * kWidth], mean = 0, variance = 0, total = 0;
            for (int k = 0; k < kWidth; ++k)
                for (int c = 0; c < kWidth; ++c) x[c] += double(input[row * kWidth + k]) * weights[k * kWidth + c];
            for (int c = 0; c < kWidth; ++c) mean += (x[c] = gelu(x[c])) / kWidth;
            for (int c = 0; c < kWidth; ++c) variance += (x[c] - mean) * (x[c] - mean) / kWidth;
            for (int c = 0; c < kWidth; ++c) total += x[c] = std::exp((x[c] - mean) / std::sqrt(variance + 1e-5));
            for (int c = 0; c < kWidth; ++c) x[c] /= total;
        }
    });
    // With --use_fast_math, tanh has only about eleven good bits.
    const auto output = d_output.read();
    wl::expect_near("probabilities", output, want, [&](size_t i) { return 5e-3 * want[i]; });
    std::vector<signed char> bytes(n);
    for (int i = 0; i < n; ++i) bytes[i] = std::clamp<long>(std::lrint(output[i] * 4096) - 128, -128, 127);
    wl::expect_equal("bytes", d_bytes.read(), bytes);
    return wl::pass();
}
