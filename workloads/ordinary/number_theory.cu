// Wide arithmetic: primality with 128-bit products, extended gcd, Collatz, and 256-bit sums by carry chain.
#include "../each.h"

using Wide = unsigned __int128;

struct IsPrime {
    __host__ __device__ static uint64_t multiply(uint64_t a, uint64_t b, uint64_t modulus) {
        return Wide(a) * b % modulus;
    }
    __host__ __device__ int operator()(uint64_t candidate) const {
        const uint64_t n = candidate >> 40 << 12 | 0x801;
        uint64_t odd = n - 1;
        int twos = 0;
        while (odd % 2 == 0) odd /= 2, ++twos;
        for (uint64_t base = 2; base <= 3; ++base) {
            uint64_t x = 1;
            for (uint64_t e = odd, square = base; e; e >>= 1, square = multiply(square, square, n))
                if (e & 1) x = multiply(x, square, n);
            if (x == 1) continue;
            int i = 0;
            for (; i < twos && x != n - 1; ++i) x = multiply(x, x, n);
            if (i == twos) return 0;
        }
        return 1;
    }
};

struct Bezout {
    __host__ __device__ long long operator()(uint64_t first, uint64_t second) const {
        long long a = static_cast<long long>(first) >> 2, b = second >> (2 + first % 50), x = 1, next_x = 0;
        while (b != 0) {
            const long long quotient = a / b, remainder = a % b, old_x = x;
            a = b, b = remainder, x = next_x, next_x = old_x - quotient * next_x;
        }
        return x ^ a;
    }
};

struct Collatz {
    __host__ __device__ uint64_t operator()(uint64_t seed) const {
        uint64_t n = (seed >> 34) + 1, peak = n, steps = 0;
        for (; n != 1; ++steps) {
            n = n % 2 ? 3 * n + 1 : n / 2;
            if (n > peak) peak = n;
        }
        return peak * 1000 + steps;
    }
};

struct SignedWide {
    __host__ __device__ uint64_t operator()(uint64_t a, uint64_t b) const {
        const __int128 product = __int128(static_cast<long long>(a)) * static_cast<long long>(b);
        const __int128 value = (product >> b % 100) - (product < 0 ? product / 1000003 : __int128(Wide(a) << a % 60));
        return uint64_t(value) ^ uint64_t(value >> 64) * 3;
    }
};

struct Fibonacci256 {
    __host__ __device__ static void add(uint64_t (&sum)[4], const uint64_t (&term)[4]) {
#ifdef __CUDA_ARCH__
        asm("add.cc.u64 %0, %0, %4; addc.cc.u64 %1, %1, %5; addc.cc.u64 %2, %2, %6; addc.u64 %3, %3, %7;"
            : "+l"(sum[0]), "+l"(sum[1]), "+l"(sum[2]), "+l"(sum[3])
            : "l"(term[0]), "l"(term[1]), "l"(term[2]), "l"(term[3]));
#else
        Wide carry = 0;
        for (int i = 0; i < 4; ++i) sum[i] = carry = (carry >> 64) + sum[i] + term[i];
#endif
    }
    __host__ __device__ uint64_t operator()(uint64_t first, uint64_t second) const {
        uint64_t a[4] = {first}, b[4] = {second};
        for (uint64_t i = 0; i < 130 + first % 20; ++i) add(a, b), add(b, a);
        return b[0] ^ b[1] ^ b[2] ^ b[3];
    }
};

__global__ void sieve(unsigned limit, unsigned* composite) {
    const unsigned factor = blockIdx.x + 2;
    for (unsigned multiple = factor * (factor + threadIdx.x); multiple < limit; multiple += factor * blockDim.x)
        atomicOr(&composite[multiple / 32], 1u << multiple % 32);
}

int main(int argc, char** argv) {
    const int n = 600 * wl::start("number_theory", argc, argv);
    wl::Random random;
    std::vector<uint64_t> a(n), b(n);
    for (int i = 0; i < n; ++i) a[i] = random.bits64(), b[i] = random.bits64();
    wl::expect_same("primes", IsPrime(), std::vector<uint64_t>(a.begin(), a.begin() + n / 6));
    wl::expect_same("bezout", Bezout(), a, b);
    wl::expect_same("collatz", Collatz(), a);
    wl::expect_same("signed wide", SignedWide(), a, b);
    wl::expect_same("fibonacci", Fibonacci256(), a, b);

    wl::Buffer<unsigned> d_composite(std::vector<unsigned>(10000 / 32 + 1));
    wl::time_kernels([&] { sieve<<<99, 64>>>(10000, d_composite.get()); });
    int primes = 10000 - 2;
    for (unsigned word : d_composite.read()) primes -= __builtin_popcount(word);
    if (primes != 1229) wl::fail("%d primes below 10,000, expected 1229", primes);
    return wl::pass();
}
