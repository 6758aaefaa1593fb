// Image processing on bytes: a separable blur from constant memory, Sobel edges, a median and colour conversion.
#include "../workload.h"

constexpr int kRadius = 3, kTile = 16;
constexpr short kHostWeights[] = {2, 14, 60, 104, 60, 14, 2};
__constant__ short weights[2 * kRadius + 1];

struct Image {
    const unsigned char* pixels;
    int width, height;
    __host__ __device__ unsigned char at(int x, int y) const {
        return pixels[max(0, min(y, height - 1)) * width + max(0, min(x, width - 1))];
    }
};

__global__ void blur(Image image, unsigned char* out) {
    __shared__ unsigned char tile[kTile + 2 * kRadius][kTile + 2 * kRadius];
    __shared__ unsigned short rows[kTile + 2 * kRadius][kTile];
    const int left = blockIdx.x * kTile, top = blockIdx.y * kTile;
    for (int y = threadIdx.y; y < kTile + 2 * kRadius; y += kTile)
        for (int x = threadIdx.x; x < kTile + 2 * kRadius; x += kTile)
            tile[y][x] = image.at(left + x - kRadius, top + y - kRadius);
    __syncthreads();
    for (int y = threadIdx.y; y < kTile + 2 * kRadius; y += kTile) {
        unsigned short sum = 0;
        for (int k = 0; k <= 2 * kRadius; ++k) sum += weights[k] * tile[y][threadIdx.x + k];
        rows[y][threadIdx.x] = sum;
    }
    __syncthreads();
    const int x = left + threadIdx.x, y = top + threadIdx.y;
    if (x >= image.width || y >= image.height) return;
    int sum = 1 << 15;
    for (int k = 0; k <= 2 * kRadius; ++k) sum += weights[k] * rows[threadIdx.y + k][threadIdx.x];
    out[y * image.width + x] = sum >> 16;
}

struct Sobel {
    __host__ __device__ unsigned char operator()(Image m, int x, int y) const {
        const short dx = m.at(x + 1, y - 1) + 2 * m.at(x + 1, y) + m.at(x + 1, y + 1) - m.at(x - 1, y - 1) -
                         2 * m.at(x - 1, y) - m.at(x - 1, y + 1);
        const short dy = m.at(x - 1, y + 1) + 2 * m.at(x, y + 1) + m.at(x + 1, y + 1) - m.at(x - 1, y - 1) -
                         2 * m.at(x, y - 1) - m.at(x + 1, y - 1);
        return min(255, (abs(dx) + abs(dy)) / 3);
    }
};

struct Median {
    __host__ __device__ unsigned char operator()(Image image, int x, int y) const {
        unsigned char window[9];
        for (int i = 0; i < 9; ++i) {
            const unsigned char value = image.at(x + i % 3 - 1, y + i / 3 - 1);
            int j = i;
            for (; j > 0 && window[j - 1] > value; --j) window[j] = window[j - 1];
            window[j] = value;
        }
        return window[4];
    }
};

template <class Filter>
__global__ void apply(Image image, unsigned char* out) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < image.width && y < image.height) out[y * image.width + x] = Filter()(image, x, y);
}

// The usual YUV weights are avoided: nvcc 12.9 turns their sums of products into a wrong dp2a.
__host__ __device__ char4 to_ycocg(uchar4 p) {
    return make_char4(((p.x + 2 * p.y + p.z + 2) >> 2) - 128, (p.x - p.z) >> 1, (2 * p.y - p.x - p.z) / 4,
                      static_cast<signed char>(p.w) / 3);
}

__global__ void convert(int n, const uchar4* __restrict__ in, char4* __restrict__ out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = to_ycocg(in[i]);
}

int main(int argc, char** argv) {
    const int width = 204, height = 75 * wl::start("image_filters", argc, argv), n = width * height;
    const auto pixels = wl::Random().words<unsigned char>(n);
    wl::Buffer<unsigned char> d_pixels(pixels), d_out(n);
    const Image host{pixels.data(), width, height}, device{d_pixels.get(), width, height};
    const dim3 block(kTile, kTile), grid(wl::ceil_div(width, kTile), wl::ceil_div(height, kTile));
    std::vector<unsigned char> want(n);
    const auto check = [&](const char* what, auto filter) {
        wl::time_host([&] {
            for (int i = 0; i < n; ++i) want[i] = filter(host, i % width, i / width);
        });
        wl::expect_equal(what, d_out.read(), want);
    };

    CUDA_CHECK(cudaMemcpyToSymbol(weights, kHostWeights, sizeof kHostWeights));
    wl::time_kernels([&] { blur<<<grid, block>>>(device, d_out.get()); });
    check("blur", [](Image image, int x, int y) {
        int sum = 1 << 15;
        for (int i = 0; i < 49; ++i)
            sum += kHostWeights[i % 7] * kHostWeights[i / 7] * image.at(x + i % 7 - 3, y + i / 7 - 3);
        return sum >> 16;
    });
    wl::time_kernels([&] { apply<Sobel><<<grid, block>>>(device, d_out.get()); });
    check("sobel", Sobel());
    wl::time_kernels([&] { apply<Median><<<grid, block>>>(device, d_out.get()); });
    check("median", Median());

    wl::time_kernels(
        [&] { convert<<<wl::ceil_div(n / 4, 100), 100>>>(n / 4, d_pixels.as<uchar4>(), d_out.as<char4>()); });
    for (int i = 0; i < n; i += 4) {
        const char4 converted = to_ycocg(make_uchar4(pixels[i], pixels[i + 1], pixels[i + 2], pixels[i + 3]));
        std::memcpy(&want[i], &converted, 4);
    }
    wl::expect_equal("converted", d_out.read(), want);
    return wl::pass();
}
