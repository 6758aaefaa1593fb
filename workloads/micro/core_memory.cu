// One multiprocessor's view of memory: shared, constant and L1 latency and throughput, atomics and fences, in cycles.
#include "micro.h"

using namespace micro;

constexpr int kRounds = 8, kUnroll = 16, kSteps = kRounds * kUnroll;
constexpr int kSharedWords = 8192, kConstantWords = 16000;

enum Way { kLoad, kLoadL2, kLoadVolatile, kStore, kStoreVolatile, kAdd, kAddReturning, kAddFloat, kSwap };

// One access of `kBytes` to shared memory. Gives a word that it read.
template <Way kWay, int kBytes>
__device__ uint32_t touch_shared(uint32_t address) {
    uint32_t a = 0, b = 0, c = 0, d = 0;
    if (kWay == kLoad && kBytes == 4) asm volatile("ld.volatile.shared.u32 %0, [%1];" : "=r"(a) : "r"(address));
    if (kWay == kLoad && kBytes == 8)
        asm volatile("ld.volatile.shared.v2.u32 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "r"(address));
    if (kWay == kLoad && kBytes == 16)
        asm volatile("ld.volatile.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                     : "r"(address));
    if (kWay == kStore && kBytes == 4) asm volatile("st.volatile.shared.u32 [%0], %0;" ::"r"(address));
    if (kWay == kStore && kBytes == 16) asm volatile("st.volatile.shared.v4.u32 [%0], {%0, %0, %0, %0};" ::"r"(address));
    if (kWay == kAddReturning) asm volatile("atom.shared.add.u32 %0, [%1], %1;" : "=r"(a) : "r"(address));
    if (kWay == kAdd) asm volatile("red.shared.add.u32 [%0], 1;" ::"r"(address));
    if (kWay == kSwap) asm volatile("atom.shared.cas.b32 %0, [%1], 1, %1;" : "=r"(a) : "r"(address));
    return a;
}

// Groups of `sharing` neighbouring lanes use one element, and the groups are `stride` elements apart.
template <Way kWay, int kBytes, bool kDependent>
__global__ void shared_accesses(Result* result, int stride, int sharing, uint32_t zero) {
    __shared__ __align__(16) uint32_t words[kSharedWords];
    for (int i = threadIdx.x; i < kSharedWords; i += blockDim.x) words[i] = 0;
    uint32_t address = __cvta_generic_to_shared(words) + threadIdx.x % 32 / sharing * stride * kBytes, sum = 0;
    time_rounds(result, kRounds, [&] {
#pragma unroll
        for (int i = 0; i < kUnroll; ++i) {
            const uint32_t value = touch_shared<kWay, kBytes>(address);
            if (kDependent) address ^= value & zero;
            else sum ^= value;
        }
    });
    keep(result, sum + address);
}

template <Way kWay, int kBytes>
void shared_series(const std::string& name, std::initializer_list<int> strides) {
    for (int stride : strides) {
        if (kWay != kStore && kWay != kAdd)
            report("shared.latency." + name, stride,
                   [&] { return cycles_of(shared_accesses<kWay, kBytes, true>, 1, 32, stride, 1, 0) / kSteps; });
        report("shared.interval." + name, stride,
               [&] { return cycles_of(shared_accesses<kWay, kBytes, false>, 1, 512, stride, 1, 0) / (kSteps * 16); });
    }
}

template <Way kWay, int kBytes>
__device__ uint32_t touch_global(char* address) {
    uint32_t a = 0, b = 0, c = 0, d = 0;
    if (kWay == kLoad && kBytes == 4) asm volatile("ld.ca.global.u32 %0, [%1];" : "=r"(a) : "l"(address));
    if (kWay == kLoad && kBytes == 8) asm volatile("ld.ca.global.v2.u32 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "l"(address));
    if (kWay == kLoad && kBytes == 16)
        asm volatile("ld.ca.global.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "l"(address));
    if (kWay == kLoadL2) asm volatile("ld.cg.global.u32 %0, [%1];" : "=r"(a) : "l"(address));
    if (kWay == kLoadVolatile) asm volatile("ld.volatile.global.u32 %0, [%1];" : "=r"(a) : "l"(address));
    if (kWay == kStoreVolatile) asm volatile("st.volatile.global.u32 [%0], 0;" ::"l"(address));
    if (kWay == kStore && kBytes == 4) asm volatile("st.global.u32 [%0], 0;" ::"l"(address));
    if (kWay == kStore && kBytes == 16) asm volatile("st.global.v4.u32 [%0], {0, 0, 0, 0};" ::"l"(address));
    if (kWay == kAdd) asm volatile("red.global.add.u32 [%0], %1;" ::"l"(address), "r"(threadIdx.x));
    if (kWay == kAddFloat) asm volatile("red.global.add.f32 [%0], 1.0;" ::"l"(address));
    if (kWay == kAddReturning) asm volatile("atom.global.add.u32 %0, [%1], %2;" : "=r"(a) : "l"(address), "r"(threadIdx.x));
    if (kWay == kSwap) asm volatile("atom.global.cas.b32 %0, [%1], 1, 2;" : "=r"(a) : "l"(address));
    return a ^ b ^ c ^ d;
}

// Lanes are `stride` elements apart, and warps `warp_bytes`. A round's accesses are `kStepBytes` apart.
template <Way kWay, int kBytes, bool kDependent, int kStepBytes = 4096>
__global__ void global_accesses(Result* result, char* memory, int stride, int warp_bytes, uint32_t zero) {
    const int warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    char* address = memory + size_t(warp) * warp_bytes + threadIdx.x % 32 * stride * kBytes;
    uint32_t sum = 0;
    time_rounds(result, kRounds, [&] {
#pragma unroll
        for (int i = 0; i < kUnroll; ++i) {
            const uint32_t value = touch_global<kWay, kBytes>(address + i * kStepBytes);
            if (kDependent) address += value & zero;
            else sum ^= value;
        }
        address += zero;
    });
    keep(result, sum + uintptr_t(address));
}

constexpr int kWarpBytes = kUnroll * 4096, kAllCoresStep = 3 << 17;
char* memory;

template <Way kWay, int kBytes>
void global_series(const std::string& name, std::initializer_list<int> strides) {
    // Warps share their lines where those are to stay in L1.
    const int apart = kWay == kLoad ? 0 : kWarpBytes;
    const auto independent = global_accesses<kWay, kBytes, false>;
    for (int stride : strides) {
        if (kWay != kStore && kWay != kAdd && kWay != kAddFloat)
            report("global.latency." + name, stride,
                   [&] { return cycles_of(global_accesses<kWay, kBytes, true>, 1, 32, memory, stride, 0, 0) / kSteps; });
        report("global.interval." + name, stride,
               [&] { return cycles_of(independent, 1, 1024, memory, stride, apart, 0) / (kSteps * 32); });
        if (kWay != kLoad)
            report("global.all_cores." + name, stride, [&] {
                const auto wide = global_accesses<kWay, kBytes, false, kAllCoresStep>;
                const int warp_bytes = std::max(128, 32 * stride * kBytes);
                return cycles_of(wide, gpu.multiProcessorCount, 128, memory, stride, warp_bytes, 0) / (kSteps * 4);
            });
    }
}

// Every warp of the GPU works on the same words. The figure is cycles per warp instruction.
template <Way kWay>
void contended_series(const std::string& name) {
    const int cores = gpu.multiProcessorCount;
    for (int stride : {0, 1, 8})
        report("global.contended." + name, stride, [&] {
            return cycles_of(global_accesses<kWay, 4, false, 0>, cores, 32, memory, stride, 0, 0) / (kSteps * cores);
        });
}

__constant__ uint32_t table[kConstantWords];

// Lanes form `distinct` groups, which walk the first `bytes` of the table one 64-byte line at a time.
__global__ void constant_walk(Result* result, int bytes, int distinct) {
    uint32_t at = threadIdx.x % distinct;
    time_rounds(result, max(bytes / 64, kSteps), [&] {
        at += table[at] + 16;
        at -= at >= bytes / 4 ? bytes / 4 : 0;
    });
    keep(result, at);
}

template <int kScope>
__global__ void fenced_stores(Result* result, volatile uint32_t* words, bool stores) {
    time_rounds(result, kUnroll, [&] {
        if (stores) words[threadIdx.x] = 0;
        if (kScope == 0) __threadfence_block();
        else __threadfence();
    });
}

// A load of what the same thread has just stored.
__global__ void store_then_load(Result* result, char* address, uint32_t zero) {
    address += threadIdx.x * 4;
    time_rounds(result, kSteps, [&] {
        touch_global<kStore, 4>(address);
        address += touch_global<kLoad, 4>(address + zero) & zero;
    });
    keep(result, uintptr_t(address));
}

__global__ void local_array(Result* result, uint32_t step) {
    uint32_t words[64], at = 0;
    for (int i = 0; i < 64; ++i) words[i] = i * step;
    time_rounds(result, kSteps, [&] {
        words[(at + step) % 64] = at + step;
        at = words[(at + 2 * step) % 64];
    });
    keep(result, at);
}

__global__ void texture_fetches(Result* result, cudaTextureObject_t texture) {
    int at = threadIdx.x % 32;
    time_rounds(result, kSteps, [&] { at += tex1Dfetch<int>(texture, at); });
    keep(result, at);
}

void textures() {
    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {memory, cudaCreateChannelDesc<int>(), 4096};
    const cudaTextureDesc description = {};
    cudaTextureObject_t texture;
    CUDA_CHECK(cudaCreateTextureObject(&texture, &resource, &description, nullptr));
    for (int warps : {1, 32})
        report("texture", warps, [&] { return cycles_of(texture_fetches, 1, 32 * warps, texture) / kSteps; });
}

int main(int argc, char** argv) {
    start("core_memory", argc, argv);
    memory = allocate<char>(kUnroll * kAllCoresStep + gpu.multiProcessorCount * 4 * 4096);
    CUDA_CHECK(cudaMemset(memory, 0, 4096));
    textures();

    shared_series<kLoad, 4>("load4", {0, 1, 2, 8, 32});
    shared_series<kLoad, 8>("load8", {0, 1, 2});
    shared_series<kLoad, 16>("load16", {0, 1, 2});
    shared_series<kStore, 4>("store4", {0, 1, 8});
    shared_series<kStore, 16>("store16", {0, 1});
    shared_series<kAdd, 4>("increment", {0, 1, 8});
    shared_series<kAddReturning, 4>("add", {0, 1, 8});
    shared_series<kSwap, 4>("swap", {0, 1, 8});
    for (int sharing : {2, 4, 8, 16})
        report("shared.interval.load16_shared_by", sharing,
               [&] { return cycles_of(shared_accesses<kLoad, 16, false>, 1, 512, 1, sharing, 0) / (kSteps * 16); });

    global_series<kLoad, 4>("load4", {0, 1, 2, 3, 8, 9, 17, 31, 32});
    global_series<kLoad, 8>("load8", {0, 1});
    global_series<kLoad, 16>("load16", {0, 1, 2});
    global_series<kLoadL2, 4>("load_l2", {0, 1, 8, 32});
    global_series<kStore, 4>("store4", {0, 1, 2, 8, 32});
    global_series<kStore, 16>("store16", {1});
    global_series<kAdd, 4>("reduce", {1, 8, 32});
    global_series<kAddFloat, 4>("reduce_float", {0, 1, 32});
    global_series<kAddReturning, 4>("add", {1, 8, 32});
    global_series<kSwap, 4>("swap", {0, 1, 32});
    contended_series<kLoadVolatile>("load");
    contended_series<kStoreVolatile>("store");
    contended_series<kAdd>("reduce");
    contended_series<kAddFloat>("reduce_float");
    contended_series<kSwap>("swap");

    for (int bytes : {1024, 2048, 4096, 16384, 32768, 64000})
        report("constant.walk", bytes,
               [&] { return cycles_of(constant_walk, 1, 32, bytes, 1) / std::max(bytes / 64, kSteps); });
    for (int distinct : {1, 2, 8, 16}) {
        report("constant.distinct", distinct, [&] { return cycles_of(constant_walk, 1, 32, 1024, distinct) / kSteps; });
        report("constant.interval", distinct,
               [&] { return cycles_of(constant_walk, 1, 1024, 1024, distinct) / (kSteps * 32); });
    }
    for (bool stores : {false, true}) {
        uint32_t* const words = reinterpret_cast<uint32_t*>(memory);
        report("fence.block", stores, [&] { return cycles_of(fenced_stores<0>, 1, 32, words, stores) / kUnroll; });
        report("fence.gpu", stores, [&] { return cycles_of(fenced_stores<1>, 1, 32, words, stores) / kUnroll; });
    }
    report("global.store_then_load", 1, [] { return cycles_of(store_then_load, 1, 32, memory, 0) / kSteps; });
    for (int warps : {1, 16})
        report("local", warps, [&] { return cycles_of(local_array, 1, 32 * warps, 1) / kSteps; });
}
