// Every atomic function, in global and in shared memory, on values whose result does not depend on the order.
#include "../workload.h"

struct Totals {
    int sum, difference, least, most;
    unsigned unsigned_least, unsigned_most, all, any, parity, up, down, exchanged, handed_on, product;
    unsigned long long wide_sum, wide_most, wide_parity, wide_all;
    long long wide_least;
    double real_sum;
    float single_sum, single_most;
    unsigned short halves[4];
};

__host__ __device__ Totals initial() {
    Totals totals{};
    totals.unsigned_least = totals.all = ~0u, totals.wide_all = ~0ull, totals.product = 1;
    return totals;
}

template <class T, class Change>
__device__ void update(T* address, Change change) {
    T seen = *address, expected;
    do {
        expected = seen;
        seen = atomicCAS(address, expected, change(expected));
    } while (seen != expected);
}

__device__ void record(Totals* t, unsigned x) {
    const unsigned long long wide = x * 0x9e3779b97f4a7c15ull;
    atomicAdd(&t->sum, int(x) >> 12), atomicSub(&t->difference, x % 100);
    atomicMin(&t->least, int(x)), atomicMax(&t->most, int(x));
    atomicMin(&t->unsigned_least, x), atomicMax(&t->unsigned_most, x);
    atomicAnd(&t->all, x | 0x0ff0f00f), atomicOr(&t->any, x & 0x12345678), atomicXor(&t->parity, x);
    atomicInc(&t->up, 76), atomicDec(&t->down, 52);
    atomicAdd(&t->handed_on, atomicExch(&t->exchanged, x));
    update(&t->product, [&](unsigned old) { return old * (x | 1); });
    atomicAdd(&t->wide_sum, wide), atomicMax(&t->wide_most, wide), atomicXor(&t->wide_parity, wide);
    atomicAnd(&t->wide_all, wide | 0xf0000000ffull), atomicMin(&t->wide_least, static_cast<long long>(wide));
    atomicAdd(&t->real_sum, x / 4.), atomicAdd(&t->single_sum, float(x % 8) - 3.5f);
    update(reinterpret_cast<int*>(&t->single_most),
           [&](int old) { return __float_as_int(fmaxf(__int_as_float(old), x >> 8)); });
    update(&t->halves[x % 4], [&](unsigned short old) -> unsigned short { return old + (x >> 20); });
}

__global__ void in_global(int n, const unsigned* values, Totals* totals) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) record(totals, values[i]);
}

__global__ void in_shared(int n, const unsigned* values, Totals* totals) {
    __shared__ Totals shared;
    if (threadIdx.x == 0) shared = initial();
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) record(&shared, values[i]);
    __syncthreads();
    if (threadIdx.x == 0) *totals = shared;
}

// The compiler cannot tell which memory the pointer names.
__global__ void in_either(int n, const unsigned* values, Totals* totals, bool use_shared) {
    __shared__ Totals shared;
    Totals* target = use_shared ? &shared : totals;
    if (threadIdx.x == 0) *target = initial();
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) record(target, values[i]);
    __syncthreads();
    if (threadIdx.x == 0 && use_shared) *totals = shared;
}

__device__ unsigned blocks_done;

__global__ void last_block_sums(const unsigned* values, volatile unsigned* partial, unsigned* total) {
    __shared__ unsigned sum;
    __shared__ bool is_last;
    if (threadIdx.x == 0) sum = 0;
    __syncthreads();
    atomicAdd_block(&sum, values[blockIdx.x * blockDim.x + threadIdx.x]);
    __syncthreads();
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = sum;
        __threadfence();
        is_last = atomicInc(&blocks_done, gridDim.x - 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last && threadIdx.x < gridDim.x) atomicAdd_system(total, partial[threadIdx.x]);
}

std::vector<unsigned char> bytes_of(Totals totals) {
    // Which value was exchanged last is open, but none may be lost.
    totals.handed_on += totals.exchanged;
    totals.exchanged = 0;
    const auto* bytes = reinterpret_cast<const unsigned char*>(&totals);
    return {bytes, bytes + sizeof totals};
}

int main(int argc, char** argv) {
    const int n = 1000 * wl::start("atomics", argc, argv);
    const auto values = wl::Random().words(n);
    Totals t = initial();
    wl::time_host([&] {
        for (unsigned x : values) {
            const unsigned long long wide = x * 0x9e3779b97f4a7c15ull;
            t.sum = unsigned(t.sum) + (int(x) >> 12), t.difference -= x % 100, t.least = min(t.least, int(x)),
            t.most = max(t.most, int(x));
            t.unsigned_least = min(t.unsigned_least, x), t.unsigned_most = max(t.unsigned_most, x);
            t.all &= x | 0x0ff0f00f, t.any |= x & 0x12345678, t.parity ^= x, t.up = (t.up + 1) % 77,
                                                                             t.down = (t.down + 52) % 53;
            t.handed_on += x, t.product *= x | 1, t.wide_sum += wide, t.wide_most = max(t.wide_most, wide),
                                                                      t.wide_parity ^= wide;
            t.wide_all &= wide | 0xf0000000ffull, t.wide_least = min(t.wide_least, static_cast<long long>(wide));
            t.real_sum += x / 4., t.single_sum += float(x % 8) - 3.5f, t.single_most = fmaxf(t.single_most, x >> 8);
            t.halves[x % 4] += x >> 20;
        }
    });
    wl::Buffer<unsigned> d_values(values);
    const auto check = [&](const char* what, auto launch) {
        wl::Buffer<Totals> d_totals(std::vector<Totals>{initial()});
        wl::time_kernels([&] { launch(d_totals.get()); });
        wl::expect_equal(what, bytes_of(d_totals.read()[0]), bytes_of(t));
    };
    check("global", [&](Totals* totals) { in_global<<<wl::ceil_div(n, 96), 96>>>(n, d_values.get(), totals); });
    check("shared", [&](Totals* totals) { in_shared<<<1, 96>>>(n, d_values.get(), totals); });
    check("generic global", [&](Totals* totals) { in_either<<<1, 96>>>(n, d_values.get(), totals, false); });
    check("generic shared", [&](Totals* totals) { in_either<<<1, 96>>>(n, d_values.get(), totals, true); });

    std::vector<unsigned> total(1);
    wl::Buffer<unsigned> d_partial(20), d_total(total);
    wl::time_kernels([&] {
        for (int launch = 0; launch < 2; ++launch)
            last_block_sums<<<20, 50>>>(d_values.get(), d_partial.get(), d_total.get());
    });
    for (int i = 0; i < 1000; ++i) total[0] += 2 * values[i];
    wl::expect_equal("last block", d_total.read(), total);
    return wl::pass();
}
