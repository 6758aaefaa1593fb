// CUDA's integer, SIMD and rounding intrinsics, each against its definition in plain C++.
#include <cfenv>

#include "../each.h"

#ifdef __CUDA_ARCH__
#define EITHER(device, host) (device)
#else
#define EITHER(device, host) (host)
#endif

template <class Lane, class Operation>
uint32_t by_lanes(uint32_t a, uint32_t b, Operation operation) {
    uint32_t result = 0;
    for (unsigned shift = 0; shift < 32; shift += 8 * sizeof(Lane))
        result |= uint32_t(std::make_unsigned_t<Lane>(operation(int(Lane(a >> shift)), int(Lane(b >> shift)))))
                  << shift;
    return result;
}

uint32_t reversed(uint32_t x) {
    uint32_t result = 0;
    for (int bit = 0; bit < 32; ++bit) result |= (x >> bit & 1) << (31 - bit);
    return result;
}

uint32_t permuted(uint64_t bytes, uint32_t selector) {
    uint32_t result = 0;
    for (int i = 0; i < 4; ++i) result |= uint32_t(uint8_t(bytes >> 8 * (selector >> 4 * i & 7))) << 8 * i;
    return result;
}

uint32_t dot4(uint32_t a, uint32_t b, uint32_t sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
    return sum;
}

struct Integers {
    __host__ __device__ uint64_t operator()(int which, uint32_t a, uint32_t b) const {
        const uint64_t wide = uint64_t(b) << 32 | a, other = wide * 0x9e3779b97f4a7c15ull;
        const uint32_t small = a >> b % 32;
        switch (which) {
            case 0: return EITHER(__clz(small), small ? __builtin_clz(small) : 32);
            case 1: return EITHER(__clzll(wide >> a % 64), wide >> a % 64 ? __builtin_clzll(wide >> a % 64) : 64);
            case 2: return EITHER(__ffsll(wide << a % 64), __builtin_ffsll(wide << a % 64));
            case 3: return EITHER(__popcll(wide), __builtin_popcountll(wide));
            case 4: return EITHER(__brevll(wide), uint64_t(reversed(a)) << 32 | reversed(b));
            case 5: return EITHER(__byte_perm(a, b, small & 0x7777), permuted(wide, small));
            case 6: return EITHER(__funnelshift_l(a, b, small), uint32_t(wide << small % 32 >> 32));
            case 7: return EITHER(__funnelshift_rc(a, b, small), uint32_t(wide >> std::min(small, 32u)));
            case 8: return EITHER(__mulhi(a, b), int(int64_t(int(a)) * int(b) >> 32));
            case 9: return EITHER(__umul64hi(wide, other), uint64_t((unsigned __int128)wide * other >> 64));
            case 10: return EITHER(__mul64hi(wide, other), int64_t(__int128(int64_t(wide)) * int64_t(other) >> 64));
            case 11: return EITHER(__umul24(a, b), (a & 0xffffff) * (b & 0xffffff));
            case 12: return EITHER(__usad(a, b, 5), (a > b ? a - b : b - a) + 5);
            case 13: return EITHER(__rhadd(int(a), int(b)), int((int64_t(int(a)) + int(b) + 1) >> 1));
            case 14: return EITHER(uint32_t(__dp4a(int(a), int(b), 77)), dot4(a, b, 77));
            case 15:
                return EITHER(__vaddus4(a, b),
                              by_lanes<uint8_t>(a, b, [](int x, int y) { return std::min(x + y, 255); }));
            case 16:
                return EITHER(__vabsdiffu4(a, b),
                              by_lanes<uint8_t>(a, b, [](int x, int y) { return std::abs(x - y); }));
            case 17:
                return EITHER(__vmaxs2(a, b), by_lanes<int16_t>(a, b, [](int x, int y) { return std::max(x, y); }));
            case 18: return EITHER(__vcmpgts4(a, b), by_lanes<int8_t>(a, b, [](int x, int y) { return -(x > y); }));
            case 19: return EITHER(__vsub2(a, b), by_lanes<int16_t>(a, b, [](int x, int y) { return x - y; }));
            default: return EITHER(__vimax3_s32(a, b, small), std::max({int(a), int(b), int(small)}));
        }
    }
};

// Computes with the host's rounding mode changed. The volatile copies keep the work between the two changes.
template <class T, class Operation>
double rounded(int mode, T a, T b, Operation operation) {
    volatile T x = a, y = b;
    std::fesetround(mode);
    volatile auto result = operation(x, y);
    std::fesetround(FE_TONEAREST);
    return result;
}

#define ROUNDED(intrinsic, mode, a, b, expression) \
    EITHER(intrinsic, rounded(mode, a, b, [](auto x, auto y) { return expression; }))

struct Rounding {
    __host__ __device__ double operator()(int which, double c, double d) const {
        const float a = c, b = d;
        const long long whole = c * 1e15;
        switch (which) {
            case 0: return ROUNDED(__fadd_rd(a, b), FE_DOWNWARD, a, b, x + y);
            case 1: return ROUNDED(__fmul_ru(a, b), FE_UPWARD, a, b, x * y);
            case 2: return ROUNDED(__fmaf_rz(a, b, a), FE_TOWARDZERO, a, b, std::fma(x, y, x));
            case 3: return ROUNDED(__fdiv_rd(a, b), FE_DOWNWARD, a, b, x / y);
            case 4: return ROUNDED(__fsqrt_ru(fabsf(a)), FE_UPWARD, a, b, std::sqrt(std::fabs(x)));
            case 5: return ROUNDED(__frcp_rz(a), FE_TOWARDZERO, a, b, 1 / x);
            case 6: return ROUNDED(__dadd_ru(c, d), FE_UPWARD, c, d, x + y);
            case 7: return ROUNDED(__dmul_rz(c, d), FE_TOWARDZERO, c, d, x * y);
            case 8: return ROUNDED(__ddiv_ru(c, d), FE_UPWARD, c, d, x / y);
            case 9: return ROUNDED(__dsqrt_rd(fabs(c)), FE_DOWNWARD, c, d, std::sqrt(std::fabs(x)));
            case 10: return ROUNDED(__drcp_rd(c), FE_DOWNWARD, c, d, 1 / x);
            case 11: return ROUNDED(__double2float_ru(c), FE_UPWARD, c, d, float(x));
            case 12: return ROUNDED(__ll2float_rd(whole), FE_DOWNWARD, whole, whole, float(x));
            case 13: return ROUNDED(__ll2double_rz(whole), FE_TOWARDZERO, whole, whole, double(x));
            case 14: return EITHER(__float2int_ru(a), int(std::ceil(a)));
            case 15: return EITHER(__double2ll_rd(c), static_cast<long long>(std::floor(c)));
            case 16: return EITHER(__float2uint_rn(a), unsigned(std::rint(std::max(a, 0.f))));
            case 17: return EITHER(__saturatef(a / 512), std::clamp(a / 512, 0.f, 1.f));
            case 18: return EITHER(__hiloint2double(__double2hiint(c) ^ 1 << 31, __double2loint(c)), -c);
            case 19: return a / b;
            default: return c / d;
        }
    }
};

int main(int argc, char** argv) {
    const int n = 8000 * wl::start("intrinsics", argc, argv);
    wl::Random random;
    const auto which = random.integers(n, 0, 20);
    const auto a = random.words(n), b = random.words(n);
    wl::expect_same("integers", Integers(), which, a, b);
    const auto c = random.reals<double>(n, -1000, 1000), d = random.reals<double>(n, -3, 3);
    wl::expect_same("rounding", Rounding(), which, c, d);
    return wl::pass();
}
