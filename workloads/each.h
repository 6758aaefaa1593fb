// Runs one function object on the device and on the host, for every index, and compares the results.
#pragma once

#include "workload.h"

namespace wl {

template <class Result, class Function, class... Inputs>
__global__ void for_each_index(int n, Result* results, Function function, const Inputs*... inputs) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        results[i] = function(inputs[i]...);
}

template <class Result, class Function, class... Inputs>
std::vector<Result> on_device(int n, Function function, const Buffer<Inputs>&... inputs) {
    Buffer<Result> results(n);
    time_kernels(
        [&] { for_each_index<<<std::min(ceil_div(n, 96), 500), 96>>>(n, results.get(), function, inputs.get()...); });
    return results.read();
}

template <class Result, class Function, class... Inputs>
std::vector<Result> on_host(int n, Function function, const std::vector<Inputs>&... inputs) {
    std::vector<Result> results(n);
    time_host([&] {
        for (int i = 0; i < n; ++i) results[i] = function(inputs[i]...);
    });
    return results;
}

template <class Function, class First, class... Rest>
void expect_same(const char* what, Function function, const std::vector<First>& first,
                 const std::vector<Rest>&... rest) {
    using Result = decltype(function(first[0], rest[0]...));
    const int n = first.size();
    expect_equal(what, on_device<Result>(n, function, Buffer<First>(first), Buffer<Rest>(rest)...),
                 on_host<Result>(n, function, first, rest...));
}

// Allows an error of `tolerance` times one more than the magnitude of the host's result.
template <class Function, class First, class... Rest>
void expect_close(const char* what, double tolerance, Function function, const std::vector<First>& first,
                  const std::vector<Rest>&... rest) {
    using Result = decltype(function(first[0], rest[0]...));
    const int n = first.size();
    const auto want = on_host<double>(n, function, first, rest...);
    expect_near(what, on_device<Result>(n, function, Buffer<First>(first), Buffer<Rest>(rest)...), want,
                [&](size_t i) { return tolerance * (1 + std::fabs(want[i])); });
}

}  // namespace wl
