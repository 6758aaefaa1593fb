// The whole memory system: cycles per dependent load against KiB, and GB/s against KiB or threads per multiprocessor.
#include <numeric>

#include "micro.h"

using namespace micro;

constexpr int kLineWords = 16, kChaseSteps = 1024;

// Step k of the chain is at line k * jump, modulo their number, which scatters neighbours over the whole buffer.
__device__ uint64_t* link(uint64_t* buffer, uint32_t lines, uint32_t jump, uint64_t k) {
    return buffer + k * jump % lines * kLineWords;
}

__global__ void lay_chain(uint64_t* buffer, uint32_t lines, uint32_t jump) {
    const uint32_t k = blockIdx.x * blockDim.x + threadIdx.x;
    if (k < lines) *link(buffer, lines, jump, k) = uint64_t(link(buffer, lines, jump, k + 1));
}

// The block reads the chain in order, which leaves the caches as one lap would. Then one thread follows it.
__global__ void chase(Result* result, uint64_t* buffer, uint32_t lines, uint32_t jump) {
    uint64_t sum = 0;
    for (uint32_t k = threadIdx.x; k < lines; k += blockDim.x) sum += __ldca(link(buffer, lines, jump, k));
    keep(result, sum);
    __syncthreads();
    if (threadIdx.x != 0) return;
    const uint32_t begin = now();
#pragma unroll 16
    for (int step = 0; step < kChaseSteps; ++step) buffer = reinterpret_cast<uint64_t*>(__ldca(buffer));
    keep(result, uintptr_t(buffer));
    result->cycles = now() - begin;
}

void latencies(uint64_t* buffer) {
    CUDA_CHECK(cudaFuncSetAttribute(chase, cudaFuncAttributePreferredSharedMemoryCarveout, 0));
    for (int kib : {16, 64, 96, 128, 160, 192, 224, 256, 320, 512, 2048, 4096, 8192, 16384, 22528, 28672, 36864, 45056,
                    65536, 98304, 163840}) {
        if (kib * 1024l > 4l * gpu.l2CacheSize) break;
        const uint32_t lines = kib * 8;
        uint32_t jump = lines * 0.618;
        while (std::gcd(jump, lines) != 1) ++jump;
        report("chase", kib, [&] {
            lay_chain<<<wl::ceil_div(lines, 256), 256>>>(buffer, lines, jump);
            return cycles_of(chase, 1, 512, buffer, lines, jump) / kChaseSteps;
        });
    }
}

// Every block reads the same `vectors` again and again.
__global__ void reread(Result* result, const float4* data, int vectors, int laps, int zero) {
    float sum = 0;
    for (int lap = 0; lap < laps; ++lap, data += zero) {
#pragma unroll 1
        for (int first = 0; first < vectors; first += 2048) {
#pragma unroll
            for (int i = 0; i < 2048; i += 512) {
                const float4 value = __ldca(data + first + threadIdx.x + i);
                sum = fmaf(value.x, value.y, fmaf(value.z, value.w, sum));
            }
        }
    }
    keep(result, sum);
}

constexpr int kChunkVectors = 4096;

// Each block reads one chunk of the working set, which is laid end to end under the grid.
__global__ void read_chunks(Result* result, const float4* data, int chunks, int first) {
    float sum = 0;
    data += size_t((first + blockIdx.x) % chunks) * kChunkVectors + threadIdx.x;
#pragma unroll
    for (int i = 0; i < kChunkVectors; i += 512) {
        const float4 value = __ldcg(data + i);
        sum += value.x * value.y + value.z * value.w;
    }
    keep(result, sum);
}

void cache_bandwidths(Result* result, const float4* data) {
    const int cores = gpu.multiProcessorCount;
    for (int kib : {32, 64, 512, 2048})
        report("reread", kib, [&] {
            const auto launch = [&](long laps) { reread<<<cores, 512>>>(result, data, kib * 64, laps, 0); };
            return cores * kib * 1024e-9 / seconds_per_unit(std::max(2, 512 / kib), launch);
        });
    for (int kib : {2048, 4096, 8192, 16384, 28672, 45056, 65536, 131072}) {
        if (kib * 1024l > 4l * gpu.l2CacheSize) break;
        const int chunks = kib / 64;
        int first = 0;
        const auto launch = [&](long blocks) {
            read_chunks<<<blocks, 512>>>(result, data, chunks, first);
            first = (first + blocks) % chunks;
        };
        report("chunks", kib, [&] {
            launch(2 * chunks + cores);
            return kChunkVectors * 16e-9 / seconds_per_unit(cores * 12, launch);
        });
    }
}

enum Stream { kFill, kRead, kScale, kTriad };

// One double for each thread, so the number of resident threads sets how many bytes are in flight.
template <Stream kStream>
__global__ void stream(double* a, const double* b, const double* c) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (kStream == kFill) a[i] = 0.25;
    if (kStream == kRead && b[i] == 123.0) a[i] = 1;
    if (kStream == kScale) a[i] = b[i] * 1.25;
    if (kStream == kTriad) a[i] = b[i] * 1.25 + c[i];
}

template <Stream kStream>
void stream_bandwidth(const char* series, int arrays, double* pool, size_t length) {
    if (!wanted(series)) return;
    // Shared memory holds the kernel to two blocks on each multiprocessor.
    const int shared = gpu.sharedMemPerMultiprocessor * 0.36;
    CUDA_CHECK(cudaFuncSetAttribute(stream<kStream>, cudaFuncAttributeMaxDynamicSharedMemorySize, shared));
    static size_t at = 0;
    int threads = gpu.maxThreadsPerMultiProcessor / 2;
    const auto launch = [&](long blocks) {
        if (at + blocks * threads > length) at = 0;
        stream<kStream><<<blocks, threads, shared>>>(pool + at, pool + length + at, pool + 2 * length + at);
        at += blocks * threads;
    };
    // In a long stream the L2 is full of its earlier lines, and each new one evicts one of those.
    launch(gpu.l2CacheSize / 8 * 5 / 4 / arrays / threads);
    for (int resident : {128, 512, 1024, 1536, 2048}) {
        if (resident > gpu.maxThreadsPerMultiProcessor) break;
        threads = resident / 2;
        report(series, resident,
               [&] { return arrays * threads * 8e-9 / seconds_per_unit(gpu.multiProcessorCount * 24, launch); });
    }
}

// Each lane reads one sector from anywhere in the buffer.
__global__ void gather(Result* result, const uint32_t* data, uint32_t sectors, uint32_t first) {
    uint32_t hash = (first + blockIdx.x * blockDim.x + threadIdx.x) * 0x9e3779b1u;
    hash = (hash ^ hash >> 15) * 0x85ebca6bu;
    keep(result, data[size_t(__umulhi(hash ^ hash >> 13, sectors)) * 8]);
}

int main(int argc, char** argv) {
    start("hierarchy", argc, argv);
    const size_t length = size_t(gpu.l2CacheSize) / 8 * 4 * std::min(effort, 4);
    double* const pool = allocate<double>(3 * length);
    if (effort > 1) CUDA_CHECK(cudaMemset(pool, 0, 3 * length * sizeof(double)));
    Result* const result = allocate<Result>(1);
    cache_bandwidths(result, reinterpret_cast<float4*>(pool));
    stream_bandwidth<kRead>("stream.read", 1, pool, length);
    stream_bandwidth<kFill>("stream.fill", 1, pool, length);
    stream_bandwidth<kScale>("stream.scale", 2, pool, length);
    stream_bandwidth<kTriad>("stream.triad", 3, pool, length);
    uint32_t first = 0;
    for (int kib : {2048, gpu.l2CacheSize / 1024 * 12}) {
        const auto launch = [&](long blocks) {
            gather<<<blocks, 256>>>(result, reinterpret_cast<uint32_t*>(pool), kib * 32, first);
            first += blocks * 256;
        };
        report("gather", kib, [&] {
            launch(4096);
            return 256 * 32e-9 / seconds_per_unit(4096, launch);
        });
    }
    latencies(reinterpret_cast<uint64_t*>(pool));
}
