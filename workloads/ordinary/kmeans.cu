// k-means on whole-numbered points, so that sums are exact in any order, and then the nearest neighbours.
#include <cfloat>

#include "../workload.h"

constexpr int kClusters = 7, kNeighbours = 5;

__host__ __device__ float distance_squared(float4 a, float4 b) {
    return (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y) + (a.z - b.z) * (a.z - b.z) +
           (a.w - b.w) * (a.w - b.w);
}

__host__ __device__ int nearest(float4 point, const float4* centres) {
    int best = -1;
    float least = FLT_MAX;
    for (int c = 0; c < kClusters; ++c) {
        const float distance = distance_squared(point, centres[c]);
        if (distance < least) least = distance, best = c;
    }
    return best;
}

__global__ void assign(int n, const float4* __restrict__ points, const float4* centres, float* sums, int* counts) {
    __shared__ float4 local_centres[kClusters];
    __shared__ float local_sums[kClusters][4];
    __shared__ int local_counts[kClusters];
    const int t = threadIdx.x;
    if (t < kClusters) local_centres[t] = centres[t], local_counts[t] = 0;
    if (t < 4 * kClusters) local_sums[t / 4][t % 4] = 0;
    __syncthreads();
    for (size_t i = blockIdx.x * blockDim.x + t; i < n; i += gridDim.x * blockDim.x) {
        const float4 point = __ldg(&points[i]);
        const int cluster = nearest(point, local_centres);
        for (int d = 0; d < 4; ++d) atomicAdd(&local_sums[cluster][d], (&point.x)[d]);
        atomicAdd(&local_counts[cluster], 1);
    }
    __syncthreads();
    if (t < 4 * kClusters) atomicAdd(&sums[t], local_sums[t / 4][t % 4]);
    if (t < kClusters) atomicAdd(&counts[t], local_counts[t]);
}

__global__ void move_centres(float* centres, const float* sums, const int* counts) {
    const int count = counts[threadIdx.y], i = 4 * threadIdx.y + threadIdx.x;
    if (count > 0) centres[i] = rint(double(sums[i]) / count);
}

__host__ __device__ void find_neighbours(int n, const float4* points, int query, int* found) {
    float distances[kNeighbours];
    int indices[kNeighbours] = {};
    for (float& distance : distances) distance = FLT_MAX;
    for (int i = 0; i < n; ++i) {
        const float distance = distance_squared(points[query], points[i]);
        if (i == query || distance >= distances[kNeighbours - 1]) continue;
        int place = kNeighbours - 1;
        for (; place > 0 && distances[place - 1] > distance; --place)
            distances[place] = distances[place - 1], indices[place] = indices[place - 1];
        distances[place] = distance, indices[place] = i;
    }
    for (int k = 0; k < kNeighbours; ++k) found[query * kNeighbours + k] = indices[k];
}

__global__ void neighbours(int n, const float4* points, int* found) { find_neighbours(n, points, threadIdx.x, found); }

int main(int argc, char** argv) {
    const int n = 3001 * wl::start("kmeans", argc, argv), queries = 70;
    const auto coordinates = wl::Random().integers<float>(4 * n, -20, 20);
    const auto* points = reinterpret_cast<const float4*>(coordinates.data());
    std::vector<float> centres(coordinates.begin(), coordinates.begin() + 4 * kClusters);
    wl::Buffer<float> d_points(coordinates), d_centres(centres), d_sums(4 * kClusters);
    wl::Buffer<int> d_counts(kClusters), d_found(queries * kNeighbours);
    for (int round = 0; round < 5; ++round) {
        CUDA_CHECK(cudaMemset(d_sums.get(), 0, 4 * kClusters * sizeof(float)));
        CUDA_CHECK(cudaMemset(d_counts.get(), 0, kClusters * sizeof(int)));
        wl::time_kernels([&] {
            assign<<<6, 160>>>(n, d_points.as<float4>(), d_centres.as<float4>(), d_sums.get(), d_counts.get());
            move_centres<<<1, dim3(4, kClusters)>>>(d_centres.get(), d_sums.get(), d_counts.get());
        });
        wl::time_host([&] {
            double sums[4 * kClusters] = {}, counts[kClusters] = {};
            for (int i = 0; i < n; ++i) {
                const int cluster = nearest(points[i], reinterpret_cast<const float4*>(centres.data()));
                for (int d = 0; d < 4; ++d) sums[4 * cluster + d] += coordinates[4 * i + d];
                ++counts[cluster];
            }
            for (int i = 0; i < 4 * kClusters; ++i)
                if (counts[i / 4] > 0) centres[i] = std::rint(sums[i] / counts[i / 4]);
        });
    }
    wl::expect_equal("centres", d_centres.read(), centres);

    std::vector<int> found(queries * kNeighbours);
    wl::time_kernels([&] { neighbours<<<1, queries>>>(n, d_points.as<float4>(), d_found.get()); });
    wl::time_host([&] {
        for (int query = 0; query < queries; ++query) find_neighbours(n, points, query, found.data());
    });
    wl::expect_equal("neighbours", d_found.read(), found);
    return wl::pass();
}
