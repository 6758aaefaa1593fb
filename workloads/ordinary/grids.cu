// Simulations on grids: Life in pitched memory, heat in three dimensions, and a lattice Boltzmann fluid.
#include "../workload.h"

__host__ __device__ bool lives(const bool* cells, size_t pitch, int width, int height, int x, int y) {
    int neighbours = 0;
    for (int dy = -1; dy <= 1; ++dy)
        for (int dx = -1; dx <= 1; ++dx)
            if (dx || dy) neighbours += cells[(y + dy + height) % height * pitch + (x + dx + width) % width];
    return neighbours == 3 || (neighbours == 2 && cells[y * pitch + x]);
}

__global__ void life(const bool* cells, bool* next, size_t pitch, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) next[y * pitch + x] = lives(cells, pitch, width, height, x, y);
}

void check_life(int width, int height, wl::Random& random) {
    auto cells = random.integers<char>(width * height, 0, 1), next = cells, got = cells;
    bool* boards[2];
    size_t pitch;
    for (bool*& board : boards) CUDA_CHECK(cudaMallocPitch(&board, &pitch, width, height));
    CUDA_CHECK(cudaMemcpy2D(boards[0], pitch, cells.data(), width, width, height, cudaMemcpyHostToDevice));
    const dim3 grid(wl::ceil_div(width, 32), wl::ceil_div(height, 4));
    for (int step = 0; step < 6; ++step) {
        wl::time_kernels(
            [&] { life<<<grid, dim3(32, 4)>>>(boards[step % 2], boards[1 - step % 2], pitch, width, height); });
        wl::time_host([&] {
            for (int i = 0; i < width * height; ++i)
                next[i] = lives(reinterpret_cast<bool*>(cells.data()), width, width, height, i % width, i / width);
        });
        cells.swap(next);
    }
    CUDA_CHECK(cudaMemcpy2D(got.data(), width, boards[0], pitch, width, height, cudaMemcpyDeviceToHost));
    for (bool* board : boards) CUDA_CHECK(cudaFree(board));
    wl::expect_equal("life", got, cells);
}

template <class T>
__host__ __device__ T diffused(const T* heat, int3 size, int x, int y, int z) {
    const long plane = long(size.x) * size.y, i = z * plane + y * size.x + x;
    if (x == 0 || y == 0 || z == 0 || x == size.x - 1 || y == size.y - 1 || z == size.z - 1) return heat[i];
    return heat[i] + T(0.1) * (heat[i - 1] + heat[i + 1] + heat[i - size.x] + heat[i + size.x] + heat[i - plane] +
                               heat[i + plane] - 6 * heat[i]);
}

__global__ void diffuse(const float* heat, float* next, int3 size) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y,
              z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < size.x && y < size.y && z < size.z) next[(z * size.y + y) * size.x + x] = diffused(heat, size, x, y, z);
}

void check_heat(int3 size, wl::Random& random) {
    const auto heat = random.reals(size.x * size.y * size.z, 0, 100);
    wl::Buffer<float> d_heat(heat), d_next(heat.size());
    const dim3 block(5, 3, 7), grid(wl::ceil_div(size.x, 5), wl::ceil_div(size.y, 3), wl::ceil_div(size.z, 7));
    wl::time_kernels([&] { diffuse<<<grid, block>>>(d_heat.get(), d_next.get(), size); });
    std::vector<double> exact(heat.begin(), heat.end()), want(heat.size());
    wl::time_host([&] {
        for (size_t i = 0; i < want.size(); ++i)
            want[i] = diffused(exact.data(), size, i % size.x, i / size.x % size.y, i / size.x / size.y);
    });
    wl::expect_near("heat", d_next.read(), want, [](size_t) { return 1e-4; });
}

struct Direction {
    int x, y;
    float weight;
};

#define DIRECTIONS                                                                                \
    {{0, 0, 4 / 9.f},  {1, 0, 1 / 9.f},   {0, 1, 1 / 9.f},    {-1, 0, 1 / 9.f}, {0, -1, 1 / 9.f}, \
     {1, 1, 1 / 36.f}, {-1, 1, 1 / 36.f}, {-1, -1, 1 / 36.f}, {1, -1, 1 / 36.f}}
__constant__ Direction directions[9] = DIRECTIONS;

template <class T>
__host__ __device__ void stream_and_collide(const Direction* d, const float* in, T* out, unsigned width,
                                            unsigned height, unsigned cell) {
    T f[9], density = 0, u = 0, v = 0;
    for (int k = 0; k < 9; ++k) {
        f[k] = in[(k * height + (cell / width + height - d[k].y) % height) * width + (cell + width - d[k].x) % width];
        density += f[k], u += f[k] * d[k].x, v += f[k] * d[k].y;
    }
    u /= density, v /= density;
    for (int k = 0; k < 9; ++k) {
        const T along = 3 * (d[k].x * u + d[k].y * v);
        const T balance = d[k].weight * density * (1 + along + along * along / 2 - T(1.5) * (u * u + v * v));
        out[k * width * height + cell] = f[k] + T(1.2) * (balance - f[k]);
    }
}

__global__ void fluid(const float* in, float* out) {
    stream_and_collide(directions, in, out, blockDim.x, gridDim.x, blockIdx.x * blockDim.x + threadIdx.x);
}

void check_fluid(int width, int height, wl::Random& random) {
    const Direction host_directions[9] = DIRECTIONS;
    const auto in = random.reals(9 * width * height, 0.05, 0.2);
    wl::Buffer<float> d_in(in), d_out(in.size());
    wl::time_kernels([&] { fluid<<<height, width>>>(d_in.get(), d_out.get()); });
    std::vector<double> want(in.size());
    wl::time_host([&] {
        for (int cell = 0; cell < width * height; ++cell)
            stream_and_collide(host_directions, in.data(), want.data(), width, height, cell);
    });
    wl::expect_near("fluid", d_out.read(), want, [](size_t) { return 2e-6; });
}

int main(int argc, char** argv) {
    const int scale = wl::start("grids", argc, argv);
    wl::Random random;
    check_life(75, 50 * scale, random);
    check_heat({23, 19, 30 * scale}, random);
    check_fluid(90, 60 * scale, random);
    return wl::pass();
}
