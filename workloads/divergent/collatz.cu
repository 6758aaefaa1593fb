// Collatz walks of a fixed length: a short if/else in every step, which a compiler can turn into predicates.
#include "../each.h"

struct Walk {
    __host__ __device__ uint32_t operator()(uint32_t value) const {
        uint32_t digest = 0;
#pragma unroll 1
        for (int step = 0; step < 48; ++step) {
            if (value & 1) {
                value = 3 * value + 1;
                digest += value >> 3;
            } else {
                value >>= 1;
                digest ^= value * 5;
            }
        }
        return digest;
    }
};

int main(int argc, char** argv) {
    const int n = 6144 * wl::start("collatz", argc, argv);
    wl::expect_same("digests", Walk{}, wl::Random().words(n));
    return wl::pass();
}
