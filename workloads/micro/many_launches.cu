// Many small launches of three kernels: `many_launches COUNT [repeated|distinct]`. Distinct ones all differ in their work.
#include <cstdio>
#include <cstdlib>
#include <cstring>

constexpr int SIZE = 1 << 17;

__global__ void scale(float* data, int count, int stride) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) data[i * stride] = 0.5f * data[i * stride] + 1;
}

__global__ void relax(float* data, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    float x = data[i];
    for (int step = 0; step < 8; step++) x = x / (1 + sqrtf(x * x + step));
    data[i] = x;
}

__global__ void total(const float* data, float* sum, int count, int stride) {
    __shared__ float part[128 * 8];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    part[t * stride] = i < count ? data[i] : 0;
    for (int half = 64; half > 0; half /= 2) {
        __syncthreads();
        if (t < half) part[t * stride] += part[(t + half) * stride];
    }
    if (t == 0) atomicAdd(sum, part[0]);
}

int main(int argc, char** argv) {
    int launches = argc > 1 ? atoi(argv[1]) : 100;
    bool distinct = argc > 2 && !strcmp(argv[2], "distinct");
    float* data;
    cudaMalloc(&data, (SIZE + 1) * sizeof(float));
    cudaMemset(data, 0, (SIZE + 1) * sizeof(float));
    for (int launch = 0; launch < launches; launch++) {
        int count = distinct ? 500 + launch / 3 % 4000 : 2048, stride = distinct ? 1 + launch % 8 : 1;
        int blocks = (count + 127) / 128;
        if (launch % 3 == 0) scale<<<blocks, 128>>>(data, count, stride);
        if (launch % 3 == 1) relax<<<blocks, 128>>>(data, count);
        if (launch % 3 == 2) total<<<blocks, 128>>>(data, data + SIZE, count, stride);
    }
    bool ok = cudaDeviceSynchronize() == cudaSuccess;
    puts(ok ? "PASS" : "FAIL");
    return !ok;
}
