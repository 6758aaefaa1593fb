// Pointers and shared structures: a lock-free hash table, linked buckets, a search tree, and union-find.
#include <map>
#include <numeric>

#include "../workload.h"

constexpr unsigned long long kEmpty = ~0ull;

struct Table {
    unsigned long long* keys;
    int* counts;
    unsigned capacity;

    __device__ int& operator[](unsigned long long key) const {
        for (unsigned slot = key * 0x9e3779b97f4a7c15ull % capacity;; slot = (slot + 1) % capacity) {
            const unsigned long long owner = atomicCAS(&keys[slot], kEmpty, key);
            if (owner == kEmpty || owner == key) return counts[slot];
        }
    }
};

__global__ void count_keys(Table table, const int* keys) {
    atomicAdd(&table[keys[blockIdx.x * blockDim.x + threadIdx.x] * 0x100000001ull], 1);
}

__global__ void look_up(Table table, const int* keys, int* counts) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    counts[i] = table[keys[i] * 0x100000001ull];
}

struct Node {
    Node* children[2];
    int key;
};

constexpr int kBuckets = 37;
__device__ Node* buckets[kBuckets];
__device__ Node* root;

__device__ unsigned long long* as_word(Node** pointer) { return reinterpret_cast<unsigned long long*>(pointer); }

__global__ void push_into_buckets(const int* keys, Node* nodes) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    nodes[i].key = keys[i];
    nodes[i].children[0] = reinterpret_cast<Node*>(
        atomicExch(as_word(&buckets[keys[i] % kBuckets]), reinterpret_cast<uintptr_t>(nodes + i)));
}

__global__ void sum_buckets(long long* sums) {
    sums[threadIdx.x] = 0;
    for (const Node* node = buckets[threadIdx.x]; node; node = node->children[0]) sums[threadIdx.x] += node->key;
}

__global__ void grow_tree(const int* keys, Node* nodes) {
    Node* node = nodes + blockIdx.x * blockDim.x + threadIdx.x;
    *node = {{}, keys[node - nodes]};
    __threadfence();
    Node** link = &root;
    while (auto* taken = reinterpret_cast<Node*>(atomicCAS(as_word(link), 0, reinterpret_cast<uintptr_t>(node))))
        link = &taken->children[node->key > static_cast<volatile Node*>(taken)->key];
}

__global__ void count_in_ranges(int* counts) {
    const int low = 10 * threadIdx.x, high = low + 25;
    const Node* pending[64];
    int depth = 0, count = 0;
    for (pending[depth++] = root; depth > 0;) {
        const Node* node = pending[--depth];
        count += node->key >= low && node->key < high;
        if (node->children[0] && node->key >= low) pending[depth++] = node->children[0];
        if (node->children[1] && node->key < high) pending[depth++] = node->children[1];
    }
    counts[threadIdx.x] = count;
}

__host__ __device__ int find(const volatile int* parents, int i) {
    while (parents[i] != i) i = parents[i];
    return i;
}

__global__ void join(const int2* edges, int* parents) {
    int2 edge = edges[blockIdx.x * blockDim.x + threadIdx.x];
    while (true) {
        edge = {find(parents, edge.x), find(parents, edge.y)};
        const int larger = max(edge.x, edge.y);
        if (edge.x == edge.y || atomicCAS(&parents[larger], larger, min(edge.x, edge.y)) == larger) break;
    }
}

int main(int argc, char** argv) {
    const int blocks = 16 * wl::start("data_structures", argc, argv), n = 128 * blocks;
    const auto keys = wl::Random().integers(n, 0, n - 1);
    std::vector<int> parents(n), counts(n), in_ranges(100);
    std::iota(parents.begin(), parents.end(), 0);
    wl::Buffer<int> d_keys(keys), d_slots(counts), d_counts(n), d_in_ranges(100), d_parents(parents);
    wl::Buffer<unsigned long long> d_owners(std::vector<unsigned long long>(n, kEmpty));
    wl::Buffer<long long> d_sums(kBuckets);
    wl::Buffer<Node> d_nodes(n);
    const Table table{d_owners.get(), d_slots.get(), unsigned(n - 1)};
    wl::time_kernels([&] {
        count_keys<<<blocks, 128>>>(table, d_keys.get());
        look_up<<<blocks, 128>>>(table, d_keys.get(), d_counts.get());
        push_into_buckets<<<blocks, 128>>>(d_keys.get(), d_nodes.get());
        sum_buckets<<<1, kBuckets>>>(d_sums.get());
        grow_tree<<<blocks, 128>>>(d_keys.get(), d_nodes.get());
        count_in_ranges<<<1, 100>>>(d_in_ranges.get());
        join<<<blocks, 64>>>(d_keys.as<int2>(), d_parents.get());
    });

    std::vector<long long> sums(kBuckets);
    wl::time_host([&] {
        std::map<int, int> tally;
        for (int key : keys) ++tally[key], sums[key % kBuckets] += key;
        for (int i = 0; i < n; ++i) counts[i] = tally[keys[i]];
        for (int i = 0; i < 100 * 25; ++i) in_ranges[i / 25] += tally[i / 25 * 10 + i % 25];
        for (int i = 0; i < n; i += 2) {
            const int a = find(parents.data(), keys[i]), b = find(parents.data(), keys[i + 1]);
            parents[std::max(a, b)] = std::min(a, b);
        }
    });
    wl::expect_equal("counts", d_counts.read(), counts);
    wl::expect_equal("bucket sums", d_sums.read(), sums);
    wl::expect_equal("ranges", d_in_ranges.read(), in_ranges);
    auto joined = d_parents.read();
    for (int i = 0; i < n; ++i) joined[i] = find(joined.data(), i), parents[i] = find(parents.data(), i);
    wl::expect_equal("components", joined, parents);
    return wl::pass();
}
