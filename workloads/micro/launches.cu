// What a launch costs beyond its instructions. It prints nothing: the figures are the cycles of each launch.
#include "micro.h"

using namespace micro;

__global__ void empty() {}

__global__ void store(uint32_t* words) { words[blockIdx.x * blockDim.x + threadIdx.x] = 1; }

// The words are zero, so each load names the same line again or, with `step`, a new one.
__global__ void load_chain(Result* result, const uint32_t* words, int loads, int step) {
    uint32_t at = threadIdx.x;
#pragma unroll 1
    for (int i = 0; i < loads; ++i) at += words[at] + step;
    keep(result, at);
}

__global__ void wait(uint32_t cycles) {
    for (const uint32_t begin = now(); now() - begin < cycles;) {}
}

// Code that each warp runs once, so that all of it comes from beyond the instruction caches.
template <int kKib>
__global__ void straight(Result* result, float y) {
    float x[4] = {y, y + 1, y + 2, y + 3};
#pragma unroll
    for (int i = 0; i < kKib * 64; ++i) x[i % 4] = fmaf(x[i % 4], y, y);
    keep(result, x[0] + x[1] + x[2] + x[3]);
}

__constant__ uint32_t table[4096];

__global__ void constant_chain(Result* result, int loads, int step) {
    uint32_t at = 0;
#pragma unroll 1
    for (int i = 0; i < loads; ++i) at += table[at] + step;
    keep(result, at);
}

int main(int argc, char** argv) {
    start("launches", argc, argv);
    constexpr size_t kWords = 16 << 20;
    uint32_t* const words = allocate<uint32_t>(kWords);
    Result* const result = allocate<Result>(1);
    CUDA_CHECK(cudaMemset(words, 0, kWords * 4));
    for (int threads : {32, 256, 1024})
        for (int blocks : {1, 132, 1056, 8448}) empty<<<blocks, threads>>>();
    empty<<<8448, 256, 48 << 10>>>();
    for (int blocks : {1, 132}) {
        wait<<<blocks, 32>>>(10000);
        straight<1><<<blocks, 128>>>(result, 1);
        straight<8><<<blocks, 128>>>(result, 1);
        straight<32><<<blocks, 128>>>(result, 1);
    }
    wait<<<2112, 1024>>>(2000);
    for (int loads : {0, 1, 2, 16}) load_chain<<<1, 32>>>(result, words, loads, 1024);
    load_chain<<<1, 32>>>(result, words, 16, 1 << 19);
    for (int step : {0, 16, 256}) constant_chain<<<1, 32>>>(result, 16, step);
    for (int blocks : {1, 132, 1056, 8448}) store<<<blocks, 256>>>(words);
    CHECK_LAUNCH();
    CUDA_CHECK(cudaDeviceSynchronize());
}
