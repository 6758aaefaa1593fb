// Iterates a function of four pieces: nested if/else, with a chain of dependent arithmetic in each arm. No product
// is fused, so the results are compared exactly.
#include "../each.h"

template <int kDegree>
__host__ __device__ float polynomial(float x, float coefficient) {
    float sum = coefficient;
    for (int power = 1; power <= kDegree; ++power) sum = wl::mul_unfused(sum, x) + coefficient / power;
    return sum;
}

struct Orbit {
    __host__ __device__ float operator()(float x) const {
#pragma unroll 1
        for (int step = 0; step < 12; ++step) {
            float y;
            if (x < 0.5f) {
                if (x < 0.25f) y = polynomial<5>(x, 17.0f);
                else y = polynomial<6>(1.0f - x, 11.0f);
            } else {
                if (x < 0.75f) y = polynomial<7>(x - 0.5f, 23.0f);
                else y = polynomial<4>(x + x, 5.0f);
            }
            x = y - floorf(y);
        }
        return x;
    }
};

int main(int argc, char** argv) {
    const int n = 6144 * wl::start("piecewise", argc, argv);
    wl::expect_same("orbits", Orbit{}, wl::Random().reals(n, 0, 1));
    return wl::pass();
}
