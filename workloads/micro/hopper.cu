// Asynchronous copies, matrix loads, warpgroup products and cluster barriers, in cycles. Build for sm_90a.
#include "micro.h"

using namespace micro;

constexpr int kRounds = 16, kTileBytes = 32768;

__device__ uint32_t tile_address() {
    __shared__ __align__(1024) uint4 tile[kTileBytes / 16];
    for (int i = threadIdx.x; i < kTileBytes / 16; i += blockDim.x) tile[i] = {};
    return __cvta_generic_to_shared(tile);
}

template <bool kDependent>
__global__ void matrix_loads(Result* result, int row_bytes, uint32_t zero) {
    uint32_t address = tile_address() + threadIdx.x % 32 * row_bytes, sum = 0;
    time_rounds(result, kRounds, [&] {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            uint32_t a, b, c, d;
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                         : "r"(address + i * 512));
            if (kDependent) address += d;
            else sum ^= a ^ d;
        }
        address += zero;
    });
    keep(result, sum + address);
}

// Each thread copies `copies` times 16 bytes from L2, and waits for them.
__global__ void lane_copies(Result* result, const char* source, int copies) {
    const uint32_t tile = tile_address();
    time_rounds(result, kRounds, [&] {
        for (int i = 0; i < copies; ++i) {
            const int at = (i * blockDim.x + threadIdx.x) * 16;
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(tile + at), "l"(source + at));
        }
        asm volatile("cp.async.wait_all;" ::: "memory");
    });
}

__global__ void bulk_copies(Result* result, const char* source, int bytes) {
    __shared__ uint64_t state;
    const uint32_t tile = tile_address(), barrier = __cvta_generic_to_shared(&state);
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
    uint32_t phase = 0;
    time_rounds(result, kRounds, [&] {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(tile),
                     "l"(source), "r"(bytes), "r"(barrier)
                     : "memory");
        asm volatile("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again;}" ::"r"(barrier),
                     "r"(phase)
                     : "memory");
        phase ^= 1;
    });
}

#define EIGHT(d, i) \
    "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])

// `kProducts` products of 64 x 64 x 16 from shared memory, and a wait for them.
template <int kProducts>
__global__ void group_products(Result* result) {
    const uint64_t swizzled = 1ull << 62 | 64ull << 32 | 1 << 16 | tile_address() >> 4;
    float d[32] = {};
    time_rounds(result, kRounds, [&] {
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int i = 0; i < kProducts; ++i)
            asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,"
                         "%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, %32, %33, "
                         "1, 1, 1, 0, 0;"
                         : EIGHT(d, 0), EIGHT(d, 8), EIGHT(d, 16), EIGHT(d, 24)
                         : "l"(swizzled), "l"(swizzled + 512));
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
    });
    for (float value : d) keep(result, value);
}

template <int kChains>
__global__ void double_products(Result* result, double y) {
    double x[kChains][2] = {};
    time_rounds(result, kRounds, [&] {
#pragma unroll
        for (int i = 0; i < 16; ++i)
            asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%2}, {%0, %1};"
                         : "+d"(x[i % kChains][0]), "+d"(x[i % kChains][1])
                         : "d"(y + i % kChains));
    });
    for (auto& pair : x) keep(result, pair[0] + pair[1]);
}

__global__ void __cluster_dims__(2, 1, 1) cluster_barriers(Result* result) {
    time_rounds(result, kRounds,
                [] { asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory"); });
}

__global__ void special_registers(Result* result) {
    uint32_t sum = 0;
    time_rounds(result, kRounds * 8, [&] {
        uint32_t value;
        asm volatile("mov.u32 %0, %%warpid;" : "=r"(value));
        sum += value;
    });
    keep(result, sum);
}

int main(int argc, char** argv) {
    start("hopper", argc, argv);
    const char* const source = allocate<char>(kTileBytes);
    for (int row : {16, 128}) {
        report("matrix_load.latency", row, [&] { return cycles_of(matrix_loads<true>, 1, 32, row, 0) / (kRounds * 8); });
        report("matrix_load.interval", row,
               [&] { return cycles_of(matrix_loads<false>, 1, 512, row, 0) / (kRounds * 8 * 16); });
    }
    for (int warps : {1, 8})
        for (int copies : {1, 8})
            report("lane_copy." + std::to_string(warps) + "_warps", copies,
                   [&] { return cycles_of(lane_copies, 1, 32 * warps, source, copies) / kRounds; });
    report("special_register", 1, [] { return cycles_of(special_registers, 1, 32) / (kRounds * 8); });
    report("double_product.latency", 1, [] { return cycles_of(double_products<1>, 1, 32, 1) / (kRounds * 16); });
    report("double_product.interval", 4, [] { return cycles_of(double_products<4>, 1, 512, 1) / (kRounds * 64); });
    report("cluster_barrier", 2, [] { return cycles_of(cluster_barriers, 2, 128) / kRounds; });
    for (int bytes : {128, 4096, kTileBytes})
        report("bulk_copy", bytes, [&] { return cycles_of(bulk_copies, 1, 1, source, bytes) / kRounds; });
    for (int groups : {1, 2}) {
        report("group_product.one", groups, [&] { return cycles_of(group_products<1>, 1, 128 * groups) / kRounds; });
        report("group_product.eight", groups, [&] { return cycles_of(group_products<8>, 1, 128 * groups) / kRounds; });
    }
}
