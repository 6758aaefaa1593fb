// The C math library in float and double, against the host's.
#include "../each.h"

// Arguments are kept where each function is well conditioned.
template <class T>
struct Smooth {
    __host__ __device__ T operator()(int which, T x, T y) const {
        switch (which) {
            case 0: return sin(x) + cos(y);
            case 1: return tan(x / 3);
            case 2: return asin(x / 4) + acos(y / 4);
            case 3: return atan(x * 9) + atan2(y, x);
            case 4: return exp(x) + exp2(y) + expm1(x / 9);
            case 5: return log(fabs(x) + T(0.1)) + log2(y * y + 1) + log10(x + 4) + log1p(fabs(y));
            case 6: return pow(fabs(x) + T(0.5), y);
            case 7: return sinh(x) / cosh(y) + tanh(x * y);
            case 8: return asinh(x) + acosh(y + 5) + atanh(x / 4);
            case 9: return erf(x) + erfc(y);
            case 10: return lgamma(x + 6) + tgamma(y + 4);
            case 11: return cbrt(x) + hypot(x, y) + sqrt(x + 3);
            case 12: return j0(double(x));
            default: return x / (y + 4);
        }
    }
};

template <class T>
struct Exact {
    __host__ __device__ T operator()(int which, T x, T y) const {
        int exponent;
        T whole;
        switch (which) {
            case 0: return floor(x * 8) + ceil(y * 8) * 64;
            case 1: return trunc(x * 8) + round(y * 8) * 64 + 4096;
            case 2: return rint(x * 4) + nearbyint(y * 4) * 64 + 4096;
            case 3: return fmod(x * 1024, y);
            case 4: return remainder(x * 64, y);
            case 5: return ldexp(x, int(y * 8));
            case 6: whole = frexp(x, &exponent); return whole + exponent;
            case 7: x = modf(x * 4, &whole); return x - whole;
            case 8: return copysign(fmin(x, y), fmax(x, y));
            case 9: return nextafter(x, y);
            case 10: return fma(x, y, -x);
            case 11: return lround(x * 128) + llrint(y * 1024) + ilogb(x);
            case 12: return fdim(x, y);
            default: return isnan(sqrt(x)) + 2 * isinf(y / floor(x)) + 4 * (signbit(y) != 0) + 8 * isfinite(log(y));
        }
    }
};

struct HugeAngles {
    __host__ __device__ double operator()(double x, double y) const { return sin(x * 1e15) + cos(y * 1e200); }
};

template <class T>
void check(int n, double tolerance, wl::Random& random) {
    const auto which = random.integers(n, 0, 13);
    const auto x = random.reals<T>(n, -3, 3), y = random.reals<T>(n, -3, 3);
    wl::expect_close("smooth", tolerance, Smooth<T>(), which, x, y);
    wl::expect_same("exact", Exact<T>(), which, x, y);
    if constexpr (std::is_same_v<T, double>) wl::expect_close("huge angles", tolerance, HugeAngles(), x, y);
}

int main(int argc, char** argv) {
    const int n = 4000 * wl::start("math_library", argc, argv);
    wl::Random random;
    check<float>(n, 2e-5, random);
    check<double>(n, 1e-11, random);
    return wl::pass();
}
