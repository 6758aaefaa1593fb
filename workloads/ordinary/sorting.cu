// Three sorts: bitonic in shared and global memory, a radix sort built on ballots, and heapsort in a local array.
#include "../workload.h"

constexpr int kTile = 512;

template <class T>
__device__ void order(T& a, T& b, bool ascending) {
    if ((a > b) == ascending) {
        const T larger = a;
        a = b;
        b = larger;
    }
}

__global__ void bitonic_tiles(float* keys) {
    __shared__ float tile[kTile];
    const unsigned t = threadIdx.x, i = blockIdx.x * kTile + t;
    tile[t] = keys[i];
    __syncthreads();
    for (unsigned size = 2; size <= kTile; size <<= 1) {
        for (unsigned stride = size / 2; stride > 0; stride >>= 1) {
            if ((t ^ stride) > t) order(tile[t], tile[t ^ stride], (i & size) == 0);
            __syncthreads();
        }
    }
    keys[i] = tile[t];
}

__global__ void bitonic_step(float* keys, unsigned size, unsigned stride) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if ((i ^ stride) > i) order(keys[i], keys[i ^ stride], (i & size) == 0);
}

__global__ void radix_tiles(uint16_t* keys) {
    __shared__ uint16_t tile[kTile];
    __shared__ int ones_in_warp[kTile / 32];
    const int t = threadIdx.x, lane = t % 32, warp = t / 32;
    uint16_t key = keys[blockIdx.x * kTile + t];
    for (int bit = 0; bit < 16; ++bit) {
        const bool one = key >> bit & 1;
        const unsigned ones = __ballot_sync(wl::kFullWarp, one);
        if (lane == 0) ones_in_warp[warp] = __popc(ones);
        const int total = __syncthreads_count(one);
        int before = __popc(ones & ((1u << lane) - 1));
        for (int w = 0; w < warp; ++w) before += ones_in_warp[w];
        tile[one ? kTile - total + before : t - before] = key;
        __syncthreads();
        key = tile[t];
    }
    keys[blockIdx.x * kTile + t] = key;
}

constexpr int kRow = 23;

__device__ void sift_down(long long* heap, int root, int end) {
    while (true) {
        int child = 2 * root + 1;
        if (child >= end) return;
        if (child + 1 < end && heap[child] < heap[child + 1]) ++child;
        if (heap[root] >= heap[child]) return;
        order(heap[child], heap[root], true);
        root = child;
    }
}

__global__ void heapsort_rows(int rows, long long* keys) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    long long heap[kRow];
    for (int i = 0; i < kRow; ++i) heap[i] = keys[row * kRow + i];
    for (int root = kRow / 2 - 1; root >= 0; --root) sift_down(heap, root, kRow);
    for (int end = kRow - 1; end >= 0; --end) {
        keys[row * kRow + end] = heap[0];
        heap[0] = heap[end];
        sift_down(heap, 0, end);
    }
}

template <class T>
std::vector<T> sorted_in_runs(std::vector<T> values, size_t run) {
    wl::time_host([&] {
        for (size_t i = 0; i < values.size(); i += run) std::sort(values.begin() + i, values.begin() + i + run);
    });
    return values;
}

int main(int argc, char** argv) {
    const int scale = wl::start("sorting", argc, argv);
    wl::Random random;

    unsigned n = 8192;
    while (n < 8192u * scale) n *= 2;
    const auto floats = random.reals(n, -100, 100);
    wl::Buffer<float> d_floats(floats);
    wl::time_kernels([&] {
        bitonic_tiles<<<n / kTile, kTile>>>(d_floats.get());
        for (unsigned size = 2 * kTile; size <= n; size *= 2)
            for (unsigned stride = size / 2; stride > 0; stride /= 2)
                bitonic_step<<<n / 256, 256>>>(d_floats.get(), size, stride);
    });
    wl::expect_equal("bitonic", d_floats.read(), sorted_in_runs(floats, n));

    const auto shorts = random.words<uint16_t>(8 * scale * kTile);
    wl::Buffer<uint16_t> d_shorts(shorts);
    wl::time_kernels([&] { radix_tiles<<<8 * scale, kTile>>>(d_shorts.get()); });
    wl::expect_equal("radix", d_shorts.read(), sorted_in_runs(shorts, kTile));

    const int rows = 700 * scale;
    std::vector<long long> longs(rows * kRow);
    for (auto& value : longs) value = static_cast<long long>(random.bits64()) >> random.integer(0, 60);
    wl::Buffer<long long> d_longs(longs);
    wl::time_kernels([&] { heapsort_rows<<<wl::ceil_div(rows, 64), 64>>>(rows, d_longs.get()); });
    wl::expect_equal("heapsort", d_longs.read(), sorted_in_runs(longs, kRow));
    return wl::pass();
}
