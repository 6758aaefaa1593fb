// Random number generators and what people do with them: counting hits, pricing paths, random walks.
#include "../each.h"

struct Pcg {
    uint64_t state;
    __host__ __device__ uint32_t next() {
        const uint64_t old = state;
        state = old * 6364136223846793005ull + 1;
        const uint32_t mixed = (old >> 18 ^ old) >> 27, turn = old >> 59;
        return mixed >> turn | mixed << (-turn & 31);
    }
    __host__ __device__ float uniform() { return ((next() >> 8) + 1) * 0x1p-24f; }
    __host__ __device__ float normal() {
        const float radius = sqrtf(-2 * logf(uniform()));
        return radius * cosf(6.2831853f * uniform() - 3.1415927f);
    }
};

__host__ __device__ int darts_inside(uint32_t stream, int darts) {
    int inside = 0;
    for (int dart = 0; dart < darts; ++dart) {
        // Philox with two words.
        uint32_t x = dart, y = stream, key = 0x1234567;
        for (int round = 0; round < 7; ++round, key += 0x9e3779b9) {
            const uint64_t product = uint64_t(0xd256d193) * x;
            x = uint32_t(product >> 32) ^ key ^ y;
            y = uint32_t(product);
        }
        inside += uint64_t(x >> 1) * (x >> 1) + uint64_t(y >> 1) * (y >> 1) < 1ull << 62;
    }
    return inside;
}

__global__ void throw_darts(int darts, unsigned long long* total) {
    int inside = darts_inside(blockIdx.x * blockDim.x + threadIdx.x, darts);
    for (int offset = warpSize / 2; offset > 0; offset /= 2) inside += __shfl_down_sync(wl::kFullWarp, inside, offset);
    if (threadIdx.x % warpSize == 0) atomicAdd(total, inside);
}

struct AsianOption {
    float spot, strike, rate, volatility;
    int steps;
    __host__ __device__ float operator()(uint32_t seed) const {
        Pcg random{seed * 0x9e3779b97f4a7c15ull};
        const float dt = 1.f / steps;
        float price = spot;
        double sum = 0;
        for (int step = 0; step < steps; ++step)
            sum += price *= expf((rate - volatility * volatility / 2) * dt + volatility * sqrtf(dt) * random.normal());
        return expf(-rate) * fmax(sum / steps - strike, 0.);
    }
};

struct EscapeTime {
    __host__ __device__ int operator()(uint32_t seed) const {
        Pcg random{seed * 0x9e3779b97f4a7c15ull};
        int position[3] = {}, steps = 0;
        do {
            uint32_t choice;
            while ((choice = random.next() & 7) >= 6) {
            }
            position[choice / 2] += choice % 2 ? 1 : -1;
            ++steps;
        } while (abs(position[0]) + abs(position[1]) + abs(position[2]) < 7);
        return steps;
    }
};

int main(int argc, char** argv) {
    const int scale = wl::start("monte_carlo", argc, argv), darts = 37 * scale;
    std::vector<unsigned long long> total(1);
    wl::Buffer<unsigned long long> d_total(total);
    wl::time_kernels([&] { throw_darts<<<20, 128>>>(darts, d_total.get()); });
    wl::time_host([&] {
        for (int stream = 0; stream < 20 * 128; ++stream) total[0] += darts_inside(stream, darts);
    });
    wl::expect_equal("darts", d_total.read(), total);

    const auto seeds = wl::Random().words(3000 * scale);
    wl::expect_close("payoff", 1e-4, AsianOption{1, 0.95f, 0.03f, 0.3f, 21}, seeds);
    wl::expect_same("escape time", EscapeTime(), seeds);
    return wl::pass();
}
