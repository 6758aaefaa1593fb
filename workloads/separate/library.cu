#include "library.h"

__device__ int calls_made;
__constant__ int primes[4] = {2, 3, 5, 7};

static __device__ int negated(int x) { return -x; }
static __device__ int digit_sum(int x) { return x < 10 ? x : digit_sum(x / 10) + x % 10; }
__device__ int (*const operations[2])(int) = {negated, digit_sum};

__device__ int mirrored(int value) {
    __shared__ int values[64];
    atomicAdd(&calls_made, 1);
    values[threadIdx.x] = value;
    __syncthreads();
    return values[blockDim.x - 1 - threadIdx.x];
}

__device__ int rotated(int value) {
    extern __shared__ int dynamic[];
    dynamic[threadIdx.x] = value;
    __syncthreads();
    return dynamic[(threadIdx.x + 1) % blockDim.x];
}

__device__ double polynomial(double x) { return cubed(x) + x * 1048577.0078125 + cubed(int(x)); }

// Nothing calls this, so what it needs may be missing.
__device__ int defined_nowhere();
__device__ int unused() { return defined_nowhere(); }
