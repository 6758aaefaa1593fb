// Every way to leave a loop: an interpreter's switch, gotos, backtracking, and early returns around barriers.
#include "../each.h"

struct Interpreter {
    unsigned char code[64];
    __host__ __device__ uint32_t operator()(uint32_t input) const {
        uint32_t a = input, b = 1, counter = input % 64;
        for (int fuel = 0; fuel < 90; ++fuel) {
            switch (code[counter++ % 64]) {
                case 0: a += b; break;
                case 1: b ^= a >> 3; break;
                case 2: a *= 5; [[fallthrough]];
                case 3: a -= 7; [[fallthrough]];
                case 4: b += 2; break;
                case 5:
                    if (a & 4) counter += b % 9;
                    continue;
                case 6:
                    if (a % 23 == 0) return b;
                    break;
                case 7:
                    while (b % 4) b = b * 3 / 2 + (b & 1);
                    break;
                case 8:
                    if (b % 31 == 1) goto finished;
                    break;
                case 9:
                case 11: a = a / (b | 1) + a; break;
                case 12:
                    for (uint32_t i = 0; i < a % 5; ++i) b += i * a;
                    break;
                default: a = ~a;
            }
            b += fuel;
        }
        a ^= 0xabcd;
    finished:
        return a + b;
    }
};

// Two loops that jump into each other's middle.
struct Tangle {
    __host__ __device__ uint32_t operator()(uint32_t x) const {
        uint32_t trail = 0;
        int steps = x % 19;
        if (x & 32) goto second;
    first:
        trail = trail * 3 + (x & 7);
        x = x * 1103515245 + 12345;
        if (--steps < 0) return trail;
        if (x >> 30 == 0) goto first;
    second:
        trail ^= x >> 11;
        x = x * 69069 + 1;
        if (--steps < 0) return ~trail;
        if (x >> 31) goto first;
        goto second;
    }
};

struct Duff {
    __host__ __device__ uint32_t operator()(uint32_t x) const {
        const int count = x % 29 + 1;
        int rounds = (count + 3) / 4;
        switch (count % 4) {
            case 0:
                do {
                    x = x * 3 + 1;
                    [[fallthrough]];
                    case 3: x ^= x >> 7; [[fallthrough]];
                    case 2: x += rounds; [[fallthrough]];
                    case 1: x = x << 1 | x >> 31;
                } while (--rounds > 0);
        }
        return x;
    }
};

// Counts the ways to finish a board of seven queens from a given first row, with some squares forbidden.
struct Queens {
    __host__ __device__ int operator()(uint32_t seed) const {
        constexpr int kSize = 7;
        signed char column[kSize] = {static_cast<signed char>(seed % kSize), -1};
        int solutions = 0;
        for (int row = 1; row > 0;) {
            if (++column[row] == kSize) {
                --row;
                continue;
            }
            bool safe = (seed >> 3 * row & 15) != column[row];
            for (int other = 0; safe && other < row; ++other)
                safe = column[other] != column[row] && abs(column[other] - column[row]) != row - other;
            if (!safe) continue;
            if (row == kSize - 1) ++solutions;
            else column[++row] = -1;
        }
        return solutions;
    }
};

__host__ __device__ uint32_t ackermann(uint32_t m, uint32_t n) {
    return m == 0 ? n + 1 : ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1));
}

struct Recursion {
    __host__ __device__ uint32_t operator()(uint32_t seed) const { return ackermann(seed % 3, seed / 3 % 3); }
};

// Whole blocks leave early, and the rest loop until no thread has anything left to do.
__global__ void halve_until_done(const uint32_t* values, int* rounds) {
    if (blockIdx.x % 3 == 1) return;
    uint32_t value = values[blockIdx.x * blockDim.x + threadIdx.x] >> blockIdx.x;
    int count = 0;
    while (__syncthreads_or(value > 1)) {
        if (value > 1) value /= 2;
        ++count;
    }
    if (__syncthreads_and(value <= 1) && threadIdx.x == blockIdx.x) rounds[blockIdx.x] = count;
}

int main(int argc, char** argv) {
    wl::Random random;
    const auto seeds = random.words(2000 * wl::start("control_flow", argc, argv));
    Interpreter interpreter;
    for (auto& operation : interpreter.code) operation = random.integer(0, 13);
    wl::expect_same("interpreter", interpreter, seeds);
    wl::expect_same("tangle", Tangle(), seeds);
    wl::expect_same("duff", Duff(), seeds);
    wl::expect_same("queens", Queens(), std::vector<uint32_t>(seeds.begin(), seeds.begin() + seeds.size() / 10));
    wl::expect_same("recursion", Recursion(), seeds);

    std::vector<int> rounds(20);
    wl::Buffer<uint32_t> d_seeds(seeds);
    wl::Buffer<int> d_rounds(rounds);
    wl::time_kernels([&] { halve_until_done<<<20, 100>>>(d_seeds.get(), d_rounds.get()); });
    for (int i = 0; i < 2000; ++i)
        if (i / 100 % 3 != 1) rounds[i / 100] = std::max(rounds[i / 100], 31 - __builtin_clz(seeds[i] >> i / 100 | 1));
    wl::expect_equal("rounds", d_rounds.read(), rounds);
    return wl::pass();
}
