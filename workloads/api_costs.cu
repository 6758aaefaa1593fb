// Measures what the CUDA API itself costs. Each line is a figure's name, a tab and its value.
#include <cuda_runtime.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define REQUIRE(condition) \
    if (!(condition)) std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), std::exit(1)
#define OK(call) REQUIRE((call) == cudaSuccess)

__global__ void nothing() {}
__global__ void touch(char* data, size_t stride) { data[(blockIdx.x * blockDim.x + threadIdx.x) * stride] = 1; }

// The median of many runs, because other processes disturb single ones.
template <class Work> double seconds(int repeats, Work work) {
    std::vector<double> times(repeats);
    for (double& time : times) {
        const auto start = std::chrono::steady_clock::now();
        work();
        time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::sort(times.begin(), times.end());
    return times[repeats / 2];
}

double resident_megabytes() {
    long pages = 0;
    FILE* file = std::fopen("/proc/self/statm", "r");
    REQUIRE(std::fscanf(file, "%*d %ld", &pages) == 1);
    std::fclose(file);
    return pages * double(getpagesize()) / (1 << 20);
}

void figure(const char* name, double value) { std::printf("%s\t%g\n", name, value); }

void large_device() {
    size_t available, total;
    char *all, *more;
    OK(cudaMemGetInfo(&available, &total));
    OK(cudaMalloc(&all, available - (1 << 20)));
    touch<<<100, 100>>>(all, available / 10001);
    OK(cudaDeviceSynchronize());
    figure("GB allocated, and touched in 10,000 places", available / 1e9);
    figure("resident MB then", resident_megabytes());
    REQUIRE(cudaMalloc(&more, 2 << 20) == cudaErrorMemoryAllocation);
    OK(cudaFree(all));
}

void many_calls() {
    cudaStream_t stream;
    OK(cudaStreamCreate(&stream));
    for (int round = 1; round <= 1000000; ++round) {
        char* data;
        OK(round % 2 ? cudaMalloc(&data, round % 5000 + 1) : cudaMallocAsync(&data, round % 5000 + 1, stream));
        touch<<<1, 1, 0, stream>>>(data, 0);
        OK(round % 2 ? cudaFree(data) : cudaFreeAsync(data, stream));
        if (round == 10000) figure("resident MB after 10,000 launches and allocations", resident_megabytes());
    }
    figure("resident MB after 1,000,000", resident_megabytes());
}

void copies(const char* size_name, size_t size) {
    std::vector<char> from(size, 1), to(size, 2);
    char *first, *second, name[80];
    OK(cudaMalloc(&first, size));
    OK(cudaMalloc(&second, size));
    const int repeats = (1 << 30) / size;
    const double plain = seconds(repeats, [&] {
        std::memcpy(to.data(), from.data(), size);
        asm volatile("" : : "r"(to.data()) : "memory");
    });
    const struct { const char* name; char *target, *source; } ways[] = {
        {"to the device", first, from.data()}, {"within it", second, first}, {"from it", to.data(), second}};
    for (const auto& way : ways) {
        std::snprintf(name, sizeof name, "%s %s, percent of memcpy's speed", size_name, way.name);
        figure(name, 100 * plain / seconds(repeats, [&] {
            OK(cudaMemcpy(way.target, way.source, size, cudaMemcpyDefault));
            OK(cudaStreamSynchronize(0));
        }));
    }
    OK(cudaFree(first));
    OK(cudaFree(second));
}

int main() {
    figure("microseconds for an empty launch with its synchronise", 1e6 * seconds(20000, [] {
        nothing<<<1, 1>>>();
        OK(cudaDeviceSynchronize());
    }));
    large_device();
    many_calls();
    copies("1 MB", 1 << 20);
    copies("64 MB", 64 << 20);
}
