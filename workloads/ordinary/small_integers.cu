// Every integer type through division, shifts, comparisons, and conversions to and from floating point.
#include <limits>

#include "../each.h"

__host__ __device__ void mix(uint64_t& hash, uint64_t value) {
    hash = (hash ^ value) * 0x100000001b3ull + (hash >> 29);
}

template <class T>
struct Arithmetic {
    static constexpr T kLowest = std::numeric_limits<T>::lowest();
    using Unsigned = std::make_unsigned_t<T>;
    __host__ __device__ uint64_t operator()(T a, T b) const {
        uint64_t hash = 0;
        mix(hash, T(uint64_t(a) + b));
        mix(hash, T(uint64_t(a) - b));
        mix(hash, T(uint64_t(a) * b));
        if (b != 0 && !(a == kLowest && b == T(-1))) mix(hash, T(a / b)), mix(hash, T(a % b));
        mix(hash, T(a / 7)), mix(hash, T(a % 10)), mix(hash, T(a / 16)), mix(hash, T(a % 4));
        const int shift = Unsigned(b) % (8 * sizeof(T));
        mix(hash, T(a >> shift)), mix(hash, T(uint64_t(a) << shift)), mix(hash, Unsigned(a) >> shift);
        mix(hash, (a < b) + 2 * (a >= T(100)) + 4 * (Unsigned(a) > Unsigned(b)) + 8 * (a == b));
        mix(hash, a < b ? a : b), mix(hash, T(a > 0 ? Unsigned(a) : Unsigned(0) - Unsigned(a))),
            mix(hash, T(~a & (b | 0x55)));
        mix(hash, static_cast<signed char>(a)), mix(hash, static_cast<unsigned short>(b)), mix(hash, short(a)),
            mix(hash, int(b));
        return hash;
    }
};

template <class T>
struct Conversions {
    __host__ __device__ uint64_t operator()(T a, T b) const {
        const float single = a;
        const double twice = b;
        uint32_t single_bits;
        uint64_t hash;
        memcpy(&single_bits, &single, sizeof single);
        memcpy(&hash, &twice, sizeof twice);
        mix(hash, single_bits), mix(hash, T(single * 0.37f)), mix(hash, T(twice * 0.81)),
            mix(hash, T(float(twice) * 0.5f));
        return hash;
    }
};

template <class T>
struct Saturate {
    static constexpr int kLow = std::numeric_limits<T>::lowest(), kHigh = std::numeric_limits<T>::max();
    __host__ __device__ T operator()(T a, T b) const { return max(kLow, min(kHigh, a + b * 3 / 2)); }
};

template <class T>
void check(const char* type, int n, wl::Random& random) {
    const T edges[] = {0, 1, T(-1), 2, 7, std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()};
    std::vector<T> a(n), b(n);
    for (int i = 0; i < n; ++i) {
        a[i] = i < 49 ? edges[i % 7] : T(random.bits64()) >> random.integer(0, 4 * sizeof(T));
        b[i] = i < 49 ? edges[i / 7] : T(random.bits64()) >> random.integer(0, 8 * sizeof(T) - 1);
    }
    wl::expect_same(type, Arithmetic<T>(), a, b);
    wl::expect_same(type, Conversions<T>(), a, b);
    if constexpr (sizeof(T) < sizeof(int)) wl::expect_same(type, Saturate<T>(), a, b);
}

int main(int argc, char** argv) {
    const int n = 3001 * wl::start("small_integers", argc, argv);
    wl::Random random;
    check<int8_t>("int8", n, random);
    check<uint8_t>("uint8", n, random);
    check<int16_t>("int16", n, random);
    check<uint16_t>("uint16", n, random);
    check<int32_t>("int32", n, random);
    check<uint32_t>("uint32", n, random);
    check<int64_t>("int64", n, random);
    check<uint64_t>("uint64", n, random);
    return wl::pass();
}
