// Support shared by the microbenchmarks, which run unchanged on a GPU and on the timing model.
//
// Usage of each: `program [EFFORT [SERIES...]]`. It prints `series <tab> x <tab> value` for the series whose names
// start with one of SERIES, or for all. EFFORT 1 suits the model, which has no noise. A GPU wants about 8: every
// measurement is then repeated, and those timed by events are that much longer.
#pragma once

#include "../workload.h"

namespace micro {

inline int effort = 1;
inline std::vector<std::string> chosen;
inline cudaDeviceProp gpu;

inline void start(const char* name, int argc, char** argv) {
    wl::name = name;
    if (argc > 1) effort = std::max(1, std::atoi(argv[1]));
    if (argc > 2) chosen.assign(argv + 2, argv + argc);
    CUDA_CHECK(cudaGetDeviceProperties(&gpu, 0));
}

inline bool wanted(const std::string& series) {
    return chosen.empty() ||
           std::any_of(chosen.begin(), chosen.end(), [&](const std::string& start) { return series.find(start) == 0; });
}

// Prints the median of `effort` measurements.
template <class Measure>
void report(const std::string& series, long x, Measure measure) {
    if (!wanted(series)) return;
    std::vector<double> values(effort);
    for (double& value : values) value = measure();
    std::sort(values.begin(), values.end());
    std::printf("%s\t%ld\t%.2f\n", series.c_str(), x, values[effort / 2]);
    std::fflush(stdout);
}

template <class T>
T* allocate(size_t count) {
    T* memory = nullptr;
    CUDA_CHECK(cudaMalloc(&memory, count * sizeof(T)));
    return memory;
}

// Where a kernel leaves the cycles that it counted, and a value that keeps its work alive.
struct Result {
    uint32_t cycles, sink;
};

template <class... Parameters, class... Arguments>
double cycles_of(void (*kernel)(Result*, Parameters...), int blocks, int threads, Arguments... arguments) {
    static Result* const result = allocate<Result>(1);
    CUDA_CHECK(cudaMemset(result, 0, sizeof(Result)));
    kernel<<<blocks, threads>>>(result, arguments...);
    CHECK_LAUNCH();
    Result copy;
    CUDA_CHECK(cudaMemcpy(&copy, result, sizeof copy, cudaMemcpyDeviceToHost));
    return copy.cycles;
}

__device__ inline uint32_t now() {
    uint64_t cycles;
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(cycles)::"memory");
    return cycles;
}

// Times `rounds` calls of `round`, after as many that warm the caches, and keeps the slowest warp's cycles.
template <class Round>
__device__ void time_rounds(Result* result, int rounds, Round round) {
    uint32_t cycles = 0;
#pragma unroll 1
    for (int pass = 0; pass < 2; ++pass) {
        __syncthreads();
        const uint32_t begin = now();
#pragma unroll 1
        for (int i = 0; i < rounds; ++i) round();
        cycles = now() - begin;
    }
    if (threadIdx.x % 32 == 0) atomicMax(&result->cycles, cycles);
}

__device__ inline void keep(Result* result, uint32_t value) {
    if (value == 0x5eed5eed) result->sink = value;
}

template <class Launches>
double seconds_of(Launches launches) {
    static cudaEvent_t begin, end;
    if (!begin) {
        CUDA_CHECK(cudaEventCreate(&begin));
        CUDA_CHECK(cudaEventCreate(&end));
    }
    CUDA_CHECK(cudaEventRecord(begin));
    launches();
    CHECK_LAUNCH();
    CUDA_CHECK(cudaEventRecord(end));
    CUDA_CHECK(cudaEventSynchronize(end));
    float milliseconds = 0;
    CUDA_CHECK(cudaEventElapsedTime(&milliseconds, begin, end));
    return milliseconds * 1e-3;
}

// The seconds that one unit of work adds to `launch(units)`. The difference of two lengths leaves out the launch.
template <class Launch>
double seconds_per_unit(long units, Launch launch) {
    units *= effort;
    const double shorter = seconds_of([&] { launch(units / 2); });
    return (seconds_of([&] { launch(units / 2 + units); }) - shorter) / units;
}

}  // namespace micro
