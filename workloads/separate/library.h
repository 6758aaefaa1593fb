// A program in two files, built with -rdc=true, whose kernels use the other file's functions and variables.
#pragma once

extern __device__ int calls_made;
extern __constant__ int primes[4];
extern __device__ int (*const operations[2])(int);

// Gives the value of the thread at the other end of the block.
__device__ int mirrored(int value);
// Gives the next thread's value, through dynamic shared memory.
__device__ int rotated(int value);
__device__ double polynomial(double x);

// Both files define this one, weakly.
template <class T>
__device__ __noinline__ T cubed(T x) {
    return x * x * x;
}
