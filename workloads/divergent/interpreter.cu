// Each thread interprets its own program of 3-bit operations: an eight-way branch in every step.
#include "../each.h"

struct Interpret {
    __host__ __device__ uint32_t operator()(uint32_t program, uint32_t a) const {
        uint32_t b = ~a;
#pragma unroll 1
        for (int step = 0; step < 10; ++step, program >>= 3) {
            switch (program & 7) {
                case 0: a = a * b + (a >> 7), b ^= a << 3; break;
                case 1: a ^= a << 13, a ^= a >> 17, a ^= a << 5; break;
                case 2: b += a / (b >> 20 | 1); break;
                case 3: a = (a ^ a >> 16) * 0x85ebca6b, a = (a ^ a >> 13) * 0xc2b2ae35; break;
                case 4: b = (b << 9 | b >> 23) + a, a -= b * b; break;
                case 5: a += b % (a >> 24 | 3); break;
                case 6: a = a < b ? b - a * 3 : a - b * 7, b = b * 11 + step; break;
                default: b = uint32_t(uint64_t(a) * b >> 32) ^ b * 0x9e3779b9;
            }
        }
        return a ^ b;
    }
};

int main(int argc, char** argv) {
    const int n = 6144 * wl::start("interpreter", argc, argv);
    wl::Random random;
    const auto programs = random.words(n), inputs = random.words(n);
    wl::expect_same("results", Interpret{}, programs, inputs);
    return wl::pass();
}
