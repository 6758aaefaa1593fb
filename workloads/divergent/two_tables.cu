// Walks that hop between two linked tables: each arm of an if/else ends in a load, whose value is used after
// the arms have joined.
#include "../workload.h"

constexpr uint32_t kEntries = 4096;
constexpr int kBlock = 128;

__host__ __device__ inline uint32_t walk(uint32_t state, const uint32_t* left, const uint16_t* right) {
#pragma unroll 1
    for (int step = 0; step < 48; ++step) {
        uint32_t link;
        if (state & kEntries) link = left[(state * 5 + step) % kEntries];
        else link = right[(state >> 4 ^ state) % kEntries];
        state = state * 9 + link;
    }
    return state;
}

__global__ void two_tables(const uint32_t* starts, const uint32_t* left, const uint16_t* right, uint32_t* ends) {
    const int i = blockIdx.x * kBlock + threadIdx.x;
    ends[i] = walk(starts[i], left, right);
}

int main(int argc, char** argv) {
    const int n = 6144 * wl::start("two_tables", argc, argv);
    wl::Random random;
    const auto starts = random.words(n), left = random.words(kEntries);
    const auto right = random.words<uint16_t>(kEntries);

    wl::Buffer<uint32_t> d_starts(starts), d_left(left), d_ends(n);
    wl::Buffer<uint16_t> d_right(right);
    wl::time_kernels(
        [&] { two_tables<<<n / kBlock, kBlock>>>(d_starts.get(), d_left.get(), d_right.get(), d_ends.get()); });

    std::vector<uint32_t> want(n);
    wl::time_host([&] {
        for (int i = 0; i < n; ++i) want[i] = walk(starts[i], left.data(), right.data());
    });
    wl::expect_equal("ends", d_ends.read(), want);
    return wl::pass();
}
