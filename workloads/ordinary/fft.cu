// Batched FFTs in dynamic shared memory, in float and double, and a number-theoretic transform.
#include "../workload.h"

constexpr int kLog = 8, kPoints = 1 << kLog;

template <class T>
struct alignas(2 * sizeof(T)) Complex {
    T re, im;
    __device__ Complex operator+(Complex o) const { return {re + o.re, im + o.im}; }
    __device__ Complex operator-(Complex o) const { return {re - o.re, im - o.im}; }
    __device__ Complex operator*(Complex o) const { return {re * o.re - im * o.im, re * o.im + im * o.re}; }
};

__device__ Complex<float> turn(float halves) {
    Complex<float> w;
    sincospif(halves, &w.im, &w.re);
    return w;
}

__device__ Complex<double> turn(double halves) { return {cos(M_PI * halves), sin(M_PI * halves)}; }

template <class T>
__global__ void fft(Complex<T>* signals) {
    extern __shared__ __align__(16) unsigned char memory[];
    auto* x = reinterpret_cast<Complex<T>*>(memory);
    Complex<T>* signal = signals + blockIdx.x * kPoints;
    for (unsigned i = threadIdx.x; i < kPoints; i += blockDim.x) x[__brev(i) >> (32 - kLog)] = signal[i];
    for (int half = 1; half < kPoints; half *= 2) {
        __syncthreads();
        const int k = threadIdx.x % half, i = threadIdx.x / half * 2 * half + k;
        const Complex<T> even = x[i], odd = x[i + half] * turn(-T(k) / half);
        x[i] = even + odd;
        x[i + half] = even - odd;
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < kPoints; i += blockDim.x) signal[i] = x[i];
}

template <class T>
void check_fft(int batch, double tolerance, wl::Random& random) {
    const auto input = random.reals<T>(2 * kPoints * batch, -1, 1);
    wl::Buffer<T> d_signals(input);
    wl::time_kernels(
        [&] { fft<<<batch, kPoints / 2, kPoints * sizeof(Complex<T>)>>>(d_signals.template as<Complex<T>>()); });
    std::vector<double> want(input.size()), cosines(kPoints), sines(kPoints);
    wl::time_host([&] {
        for (int i = 0; i < kPoints; ++i)
            cosines[i] = std::cos(2 * M_PI * i / kPoints), sines[i] = -std::sin(2 * M_PI * i / kPoints);
        for (int out = 0; out < batch * kPoints; ++out) {
            const T* x = &input[2 * (out - out % kPoints)];
            for (int i = 0; i < kPoints; ++i) {
                const int angle = out % kPoints * i % kPoints;
                want[2 * out] += x[2 * i] * cosines[angle] - x[2 * i + 1] * sines[angle];
                want[2 * out + 1] += x[2 * i] * sines[angle] + x[2 * i + 1] * cosines[angle];
            }
        }
    });
    wl::expect_near("spectrum", d_signals.read(), want, [&](size_t) { return tolerance; });
}

constexpr uint32_t kPrime = 998244353;

__host__ __device__ uint32_t power(uint64_t base, uint32_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base = base * base % kPrime)
        if (exponent & 1) result = result * base % kPrime;
    return result;
}

__global__ void ntt(uint32_t* values) {
    __shared__ uint32_t x[kPoints];
    const int t = threadIdx.x;
    x[__brev(t) >> (32 - kLog)] = values[t];
    for (int half = 1; half < kPoints; half *= 2) {
        __syncthreads();
        const uint32_t odd = uint64_t(x[t | half]) * power(3, (kPrime - 1) / (2 * half) * (t & (half - 1))) % kPrime;
        const uint32_t sum = (x[t & ~half] + (t & half ? kPrime - odd : odd)) % kPrime;
        __syncthreads();
        x[t] = sum;
    }
    values[t] = x[t];
}

int main(int argc, char** argv) {
    const int batch = 16 * wl::start("fft", argc, argv);
    wl::Random random;
    check_fft<float>(batch, 2e-4, random);
    check_fft<double>(batch, 1e-12, random);

    const auto values = random.integers<uint32_t>(kPoints, 0, kPrime - 1);
    wl::Buffer<uint32_t> d_values(values);
    wl::time_kernels([&] { ntt<<<1, kPoints>>>(d_values.get()); });
    std::vector<uint32_t> want(kPoints);
    for (int k = 0; k < kPoints; ++k) {
        const uint64_t root = power(3, (kPrime - 1) / kPoints * k);
        for (int i = kPoints - 1; i >= 0; --i) want[k] = (want[k] * root + values[i]) % kPrime;
    }
    wl::expect_equal("ntt", d_values.read(), want);
    return wl::pass();
}
