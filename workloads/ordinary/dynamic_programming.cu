// Sequence alignment by anti-diagonals, all shortest paths, a knapsack, and edit distances in local rows.
#include "../workload.h"

constexpr int kLength = 100;

__host__ __device__ short cell(short diagonal, short up, short left, char a, char b) {
    return max(max(0, diagonal + (a == b ? 3 : -2)), max(up, left) - 2);
}

__global__ void align(const char* sequences, int* scores) {
    __shared__ short table[kLength + 1][kLength + 1];
    const char *a = sequences + 2 * kLength * blockIdx.x, *b = a + kLength;
    const int row = threadIdx.x;
    table[row][0] = table[0][row] = 0;
    short best = 0;
    for (int wave = 2; wave <= 2 * kLength; ++wave) {
        __syncthreads();
        const int column = wave - row;
        if (row == 0 || column < 1 || column > kLength) continue;
        table[row][column] =
            cell(table[row - 1][column - 1], table[row - 1][column], table[row][column - 1], a[row - 1], b[column - 1]);
        if (table[row][column] > best) best = table[row][column];
    }
    atomicMax(&scores[blockIdx.x], best);
}

__global__ void relax(int n, int via, unsigned* distance) {
    const int from = blockIdx.y * blockDim.y + threadIdx.y, to = blockIdx.x * blockDim.x + threadIdx.x;
    if (from >= n || to >= n) return;
    const unsigned detour = distance[from * n + via] + distance[via * n + to];
    if (detour < distance[from * n + to]) distance[from * n + to] = detour;
}

constexpr int kCapacity = 1000;

__global__ void knapsack(int items, const int* weights, const int* values, long long* best) {
    __shared__ long long rows[2][kCapacity];
    long long *current = rows[0], *next = rows[1];
    for (int c = threadIdx.x; c < kCapacity; c += blockDim.x) current[c] = 0;
    for (int item = 0; item < items; ++item) {
        __syncthreads();
        for (int c = threadIdx.x; c < kCapacity; c += blockDim.x)
            next[c] = c < weights[item] ? current[c] : max(current[c], current[c - weights[item]] + values[item]);
        long long* finished = next;
        next = current;
        current = finished;
    }
    for (int c = threadIdx.x; c < kCapacity; c += blockDim.x) best[c] = current[c];
}

__host__ __device__ int edit_distance(const char* text, int i) {
    const char *a = text + i, *b = a + 40;
    const int rows = 5 + i % 13, columns = 3 + i % 17;
    unsigned char row[20];
    for (int c = 0; c <= columns; ++c) row[c] = c;
    for (int r = 1; r <= rows; ++r) {
        int diagonal = row[0]++;
        for (int c = 1; c <= columns; ++c) {
            const int replaced = diagonal + (a[r - 1] != b[c - 1]);
            diagonal = row[c];
            row[c] = min(replaced, min(row[c], row[c - 1]) + 1);
        }
    }
    return row[columns];
}

__global__ void edit_distances(const char* text, int* distances) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    distances[i] = edit_distance(text, i);
}

int main(int argc, char** argv) {
    const int scale = wl::start("dynamic_programming", argc, argv), pairs = 8 * scale;
    wl::Random random;
    const auto text = random.integers<char>(2 * kLength * pairs, 'a', 'd');
    std::vector<int> scores(pairs), distances(128 * pairs);
    wl::Buffer<char> d_text(text);
    wl::Buffer<int> d_scores(scores), d_distances(distances.size());
    wl::time_kernels([&] {
        align<<<pairs, kLength + 1>>>(d_text.get(), d_scores.get());
        edit_distances<<<pairs, 128>>>(d_text.get(), d_distances.get());
    });
    wl::time_host([&] {
        for (int pair = 0; pair < pairs; ++pair) {
            short t[kLength + 1][kLength + 1] = {};
            const char *a = &text[2 * kLength * pair], *b = a + kLength;
            for (int r = 1; r <= kLength; ++r)
                for (int c = 1; c <= kLength; ++c)
                    scores[pair] = std::max<int>(
                        scores[pair], t[r][c] = cell(t[r - 1][c - 1], t[r - 1][c], t[r][c - 1], a[r - 1], b[c - 1]));
        }
        for (size_t i = 0; i < distances.size(); ++i) distances[i] = edit_distance(text.data(), i);
    });
    wl::expect_equal("scores", d_scores.read(), scores);
    wl::expect_equal("edit distances", d_distances.read(), distances);

    const int n = 45;
    auto paths = random.integers<unsigned>(n * n, 1, 1000);
    wl::Buffer<unsigned> d_paths(paths);
    wl::time_kernels([&] {
        for (int via = 0; via < n; ++via) relax<<<dim3(4, 9), dim3(12, 5)>>>(n, via, d_paths.get());
    });
    for (int via = 0; via < n; ++via)
        for (int i = 0; i < n * n; ++i) paths[i] = std::min(paths[i], paths[i / n * n + via] + paths[via * n + i % n]);
    wl::expect_equal("paths", d_paths.read(), paths);

    const int items = 61 * scale;
    const auto weights = random.integers(items, 1, 90), values = random.integers(items, 1, 2000000000);
    wl::Buffer<int> d_weights(weights), d_values(values);
    wl::Buffer<long long> d_best(kCapacity);
    wl::time_kernels([&] { knapsack<<<1, 192>>>(items, d_weights.get(), d_values.get(), d_best.get()); });
    std::vector<long long> best(kCapacity);
    wl::time_host([&] {
        for (int item = 0; item < items; ++item)
            for (int c = kCapacity - 1; c >= weights[item]; --c)
                best[c] = std::max(best[c], best[c - weights[item]] + values[item]);
    });
    wl::expect_equal("knapsack", d_best.read(), best);
    return wl::pass();
}
