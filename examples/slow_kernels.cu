// Three kernels that give right answers slowly, each for a reason that a profile finds. See docs/profiling.md.
#include <cstdio>
#include <vector>

constexpr int N = 1024;

__global__ void brighten(const float* image, float* out, float gain) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    int column = blockIdx.y * blockDim.y + threadIdx.y;
    int pixel = row * N + column;
    out[pixel] = gain * image[pixel];
}

__global__ void transpose(const float* in, float* out) {
    __shared__ float tile[32][32];
    int x = threadIdx.x, left = 32 * blockIdx.x, top = 32 * blockIdx.y;
    for (int step = 0, y = threadIdx.y; step < 4; step++, y += 8)
        tile[y][x] = in[(top + y) * N + left + x];
    __syncthreads();
    for (int step = 0, y = threadIdx.y; step < 4; step++, y += 8)
        out[(left + y) * N + top + x] = tile[x][y];
}

__global__ void differences(const float* in, float* out) {
    __shared__ float window[12000];
    int t = threadIdx.x;
    for (int i = blockIdx.x * blockDim.x + t; i < N * N; i += gridDim.x * blockDim.x) {
        window[t] = in[i];
        __syncthreads();
        out[i] = window[t] - window[t ^ 1];
        __syncthreads();
    }
}

int main() {
    std::vector<float> image(N * N), result(N * N);
    for (int i = 0; i < N * N; i++) image[i] = i % 251;
    float *a, *b;
    size_t bytes = N * N * sizeof(float);
    cudaMalloc(&a, bytes);
    cudaMalloc(&b, bytes);
    cudaMemcpy(a, image.data(), bytes, cudaMemcpyHostToDevice);
    brighten<<<dim3(N / 32, N / 8), dim3(32, 8)>>>(a, b, 2);
    transpose<<<dim3(N / 32, N / 32), dim3(32, 8)>>>(b, a);
    differences<<<2048, 128>>>(a, b);
    cudaMemcpy(result.data(), b, bytes, cudaMemcpyDeviceToHost);

    int wrong = 0;
    for (int y = 0; y < N; y++)
        for (int x = 0; x < N; x++) wrong += result[y * N + x] != 2 * (image[x * N + y] - image[(x ^ 1) * N + y]);
    puts(wrong ? "FAIL" : "PASS");
    return wrong != 0;
}
