// Shuffles, votes and matches: whole warps, narrow groups, and the partial masks of divergent code.
#include "../workload.h"

constexpr int kResults = 14;

__global__ void exchange(const unsigned* values, unsigned* results) {
    __shared__ unsigned scratch[64];
    const int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
    const unsigned x = values[i], all = wl::kFullWarp;
    unsigned* out = results + i * kResults;

    out[0] = __shfl_sync(all, x, x % 32);
    out[1] = __shfl_up_sync(all, x, 3, 8);
    out[2] = __shfl_down_sync(all, x, 5, 16);
    out[3] = __shfl_xor_sync(all, x * 0.5, 9) * 2;
    out[4] = __shfl_sync(all, 3ull * x << 20, 2, 4) >> 22;
    out[5] = __any_sync(all, x % 40 == 0) + 2 * __all_sync(all, x % 40 != 1);
    out[6] = __match_any_sync(all, x % 5);
    out[7] = __match_any_sync(all, (x % 3 + 0ull) << 40);
    int same;
    out[8] = __match_all_sync(all, i / 48, &same);
    if (same) out[8] += 2;

    unsigned prefix = x;
    for (int distance = 1; distance < 32; distance *= 2) {
        const unsigned earlier = __shfl_up_sync(all, prefix, distance);
        if (lane >= distance) prefix += earlier;
    }
    out[9] = prefix;

    const unsigned odd = __ballot_sync(all, x & 1);
    if (x & 1) out[10] = __shfl_sync(odd, x, __ffs(odd) - 1);
    else out[10] = __ballot_sync(~odd, x & 2);

    unsigned turns = 0;
    for (unsigned left = x % 6, looping; looping = __ballot_sync(all, left > 0); left -= left > 0)
        turns += __popc(looping);
    out[11] = turns;

    scratch[threadIdx.x] = x;
    __syncwarp();
    out[12] = scratch[threadIdx.x ^ 31];
#if __CUDA_ARCH__ >= 800
    out[13] = __reduce_add_sync(all, x) ^ __reduce_min_sync(all, int(x));
#else
    int least = x;
    for (int distance = 1; distance < 32; distance *= 2) least = min(least, __shfl_xor_sync(all, least, distance));
    out[13] = __shfl_sync(all, prefix, 31) ^ least;
#endif
}

// One atomic for all the lanes that arrive together.
__global__ void keep_multiples(int n, const unsigned* values, unsigned* kept, int* count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
    if (i >= n || values[i] % 3) return;
    const unsigned active = __activemask();
    const int leader = __ffs(active) - 1;
    int first = 0;
    if (lane == leader) first = atomicAdd(count, __popc(active));
    kept[__shfl_sync(active, first, leader) + __popc(active & ((1u << lane) - 1))] = values[i];
}

void exchange_on_host(const unsigned* x, int warp, unsigned* results) {
    const auto lanes_where = [&](auto holds) {
        unsigned mask = 0;
        for (int lane = 0; lane < 32; ++lane) mask |= unsigned(holds(x[lane])) << lane;
        return mask;
    };
    unsigned prefix = 0, sum = 0, turns = 0;
    int least = x[0];
    for (int lane = 0; lane < 32; ++lane) sum += x[lane], turns += x[lane] % 6, least = std::min<int>(least, x[lane]);
    for (int lane = 0; lane < 32; ++lane) {
        const unsigned own = x[lane];
        const unsigned want[kResults] = {
            x[own % 32],
            lane % 8 >= 3 ? x[lane - 3] : own,
            lane % 16 < 11 ? x[lane + 5] : own,
            x[lane ^ 9],
            unsigned(3ull * x[lane / 4 * 4 + 2] >> 2),
            (lanes_where([](unsigned v) { return v % 40 == 0; }) != 0) +
                2u * !lanes_where([](unsigned v) { return v % 40 == 1; }),
            lanes_where([&](unsigned v) { return v % 5 == own % 5; }),
            lanes_where([&](unsigned v) { return v % 3 == own % 3; }),
            warp % 3 == 1 ? 0u : wl::kFullWarp + 2,
            prefix += own,
            own & 1 ? *std::find_if(x, x + 32, [](unsigned v) { return v & 1; })
                    : lanes_where([](unsigned v) { return v % 4 == 2; }),
            turns,
            x[lane ^ 31],
            sum ^ least,
        };
        std::copy(want, want + kResults, results + lane * kResults);
    }
}

int main(int argc, char** argv) {
    const int n = 2560 * wl::start("warp_functions", argc, argv);
    const auto values = wl::Random().words(n);
    wl::Buffer<unsigned> d_values(values), d_results(n * kResults), d_kept(n);
    wl::Buffer<int> d_count(std::vector<int>(1));
    wl::time_kernels([&] {
        exchange<<<n / 64, 64>>>(d_values.get(), d_results.get());
        keep_multiples<<<n / 128, 128>>>(n - 9, d_values.get(), d_kept.get(), d_count.get());
    });
    std::vector<unsigned> want(n * kResults), multiples, kept = d_kept.read();
    wl::time_host([&] {
        for (int warp = 0; warp < n / 32; ++warp)
            exchange_on_host(&values[32 * warp], warp, &want[32 * warp * kResults]);
        std::copy_if(values.begin(), values.end() - 9, std::back_inserter(multiples),
                     [](unsigned v) { return v % 3 == 0; });
    });
    wl::expect_equal("results", d_results.read(), want);
    kept.resize(std::clamp(d_count.read()[0], 0, n));
    std::sort(kept.begin(), kept.end());
    std::sort(multiples.begin(), multiples.end());
    wl::expect_equal("kept", kept, multiples);
    return wl::pass();
}
