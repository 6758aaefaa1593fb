#include "../workload.h"
#include "library.h"

constexpr int kThreads = 64;

__constant__ short offset = 1000;

__global__ void first(int* out) {
    const int t = threadIdx.x;
    out[t] = rotated(mirrored(cubed(t))) + primes[t % 4] + offset;
}

__global__ void second(int* out) {
    __shared__ short own[kThreads + 3];
    const int t = threadIdx.x;
    own[t] = primes[2] * t;
    const int neighbour = rotated(operations[t % 2](t * 37));
    out[t] = neighbour + mirrored(t) + own[t ^ 1] + int(polynomial(t));
}

int main(int argc, char** argv) {
    wl::start("separate", argc, argv);
    wl::Buffer<int> d_first(kThreads), d_second(kThreads);
    wl::time_kernels([&] {
        first<<<1, kThreads, kThreads * sizeof(int)>>>(d_first.get());
        second<<<1, kThreads, kThreads * sizeof(int)>>>(d_second.get());
    });

    const int host_primes[] = {2, 3, 5, 7};
    std::vector<int> want_first(kThreads), want_second(kThreads);
    for (int t = 0; t < kThreads; ++t) {
        const int next = (t + 1) % kThreads, opposite = kThreads - 1 - next, x = 37 * next;
        want_first[t] = opposite * opposite * opposite + host_primes[t % 4] + 1000;
        const int neighbour = next % 2 ? x % 10 + x / 10 % 10 + x / 100 % 10 + x / 1000 : -x;
        want_second[t] = neighbour + kThreads - 1 - t + 5 * (t ^ 1) + 2 * t * t * t + 1048577 * t;
    }
    wl::expect_equal("first", d_first.read(), want_first);
    wl::expect_equal("second", d_second.read(), want_second);
    int calls = 0;
    CUDA_CHECK(cudaMemcpyFromSymbol(&calls, calls_made, sizeof calls));
    if (calls != 2 * kThreads) wl::fail("%d calls, expected %d", calls, 2 * kThreads);
    return wl::pass();
}
