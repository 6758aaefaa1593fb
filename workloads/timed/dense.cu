// Textbook dense linear algebra, from the naive to the register-tiled.
#include "timed.h"

using namespace timed;

__global__ void rows_times_vector(int n, const float* a, const float* x, float* y) {
    float sum = 0;
    for (int j = 0; j < n; ++j) sum += a[column() * n + j] * x[j];
    y[column()] = sum;
}

__global__ void columns_times_vector(int n, const float* a, const float* x, float* y) {
    for (int i = 0; i < n; ++i) y[column()] += a[i * n + column()] * x[i];
}

__global__ void warp_per_row(int n, const float* a, const float* x, float* y) {
    float sum = 0;
    for (int j = threadIdx.x; j < n; j += 32) sum += a[row() * n + j] * x[j];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(wl::kFullWarp, sum, step);
    if (threadIdx.x == 0) y[row()] = sum;
}

__global__ void naive_product(int n, const float* __restrict__ a, const float* __restrict__ b, float* c) {
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += a[row() * n + k] * b[k * n + column()];
    c[row() * n + column()] = sum;
}

__global__ void times_own_transpose(int n, const float* a, float* c) {
    for (int k = 0; k < n; ++k) c[row() * n + column()] += a[row() * n + k] * a[column() * n + k];
}

// A block of 16 x 16 threads makes 128 x 128 results from the first `depth` columns of `a`.
__global__ void tiled_product(int n, int depth, const float* a, const float* b, float* c) {
    __shared__ __align__(16) float left[8][128], right[8][128];
    const int t = threadIdx.y * 16 + threadIdx.x;
    float sums[8][8] = {};
    for (int first = 0; first < depth; first += 8) {
        const float4 four = *reinterpret_cast<const float4*>(a + (blockIdx.y * 128 + t / 2) * n + first + t % 2 * 4);
        const float parts[4] = {four.x, four.y, four.z, four.w};
        for (int i = 0; i < 4; ++i) left[t % 2 * 4 + i][t / 2] = parts[i];
        reinterpret_cast<float4*>(right)[t] =
            *reinterpret_cast<const float4*>(b + (first + t / 32) * n + blockIdx.x * 128 + t % 32 * 4);
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 8; ++k)
            for (int i = 0; i < 8; ++i)
                for (int j = 0; j < 8; ++j) sums[i][j] += left[k][threadIdx.y * 8 + i] * right[k][threadIdx.x * 8 + j];
        __syncthreads();
    }
    for (int i = 0; i < 8; ++i)
        for (int j = 0; j < 8; ++j) c[(row() * 8 + i) * n + column() * 8 + j] = sums[i][j];
}

__global__ void rank_two_update(int n, float* a, const float* u, const float* v) {
    a[row() * n + column()] += u[row()] * v[column()] + v[row()] * u[column()];
}

__global__ void naive_transpose(int n, const float* a, float* b) { b[column() * n + row()] = a[row() * n + column()]; }

int main(int argc, char** argv) {
    wl::start("dense", argc, argv);
    constexpr int n = 2048;
    float *a = array(n * n), *b = array(n * n), *c = array(n * n), *x = array(n), *y = array(n);
    const dim3 block(32, 8);
    rows_times_vector<<<n / 256, 256>>>(n, a, x, y);
    columns_times_vector<<<n / 256, 256>>>(n, b, x, y);
    warp_per_row<<<dim3(1, n / 8), block>>>(n, c, x, y);
    naive_product<<<dim3(12, 48), block>>>(384, a, b, c);
    times_own_transpose<<<dim3(6, 24), block>>>(192, a, c);
    tiled_product<<<dim3(16, 16), dim3(16, 16)>>>(n, 64, a, b, c);
    rank_two_update<<<dim3(n / 32, n / 8), block>>>(n, a, x, y);
    naive_transpose<<<dim3(n / 32, n / 8), block>>>(n, a, b);
    return finish();
}
