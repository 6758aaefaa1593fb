// Stencils, particles and scattered accesses on arrays of millions of elements.
#include "timed.h"

using namespace timed;

__global__ void convolve(int n, const float* __restrict__ in, float* out) {
    if (row() >= n - 2 || column() >= n - 2) return;
    float sum = 0;
    for (int i = 0; i < 3; ++i)
        for (int j = 0; j < 3; ++j) sum += (0.1f * i - 0.3f * j + 0.2f) * in[(row() + i) * n + column() + j];
    out[(row() + 1) * n + column() + 1] = sum;
}

// Each thread walks one column of a cube.
__global__ void diffuse(int n, const float* in, float* out) {
    if (row() >= n - 2 || column() >= n - 2) return;
    for (int z = 1; z < n - 1; ++z) {
        const int i = (z * n + row() + 1) * n + column() + 1;
        out[i] = 0.4f * in[i] + 0.1f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n]);
    }
}

__global__ void curl(int n, const float* ex, const float* ey, float* hz) {
    const int i = row() * n + column();
    if (row() < n - 1 && column() < n - 1) hz[i] -= 0.7f * (ex[i + 1] - ex[i] + ey[i + n] - ey[i]);
}

struct Particle {
    float position[3], velocity[3], mass;
};

__global__ void drift(Particle* particles) {
    Particle& p = particles[column()];
    for (int axis = 0; axis < 3; ++axis) p.position[axis] += p.velocity[axis] * p.mass;
}

__global__ void pick(int n, const float* choices, const float* in, float* out) {
    out[column()] = in[int(choices[column()] * n)];
}

__global__ void place(int n, const float* choices, float* out) { out[int(choices[column()] * n)] = column(); }

__global__ void deposit(int cells, const float* choices, float* density) {
    atomicAdd(&density[int(choices[column()] * cells)], 1.0f);
}

// The comparisons are a binary search's, though the values are not sorted.
__global__ void descend(int n, const float* keys, const float* tree, float* out) {
    int at = 1;
    for (const float key = keys[column()]; at < n;) at = 2 * at + (tree[at] < key);
    out[column()] = at;
}

int main(int argc, char** argv) {
    wl::start("fields", argc, argv);
    constexpr int n = 2048;
    float *a = array(n * n), *b = array(n * n), *c = array(n * n), *d = array(n * n);
    const dim3 block(32, 8);
    descend<<<1024, 256>>>(n * n, a, b, c);
    pick<<<4096, 256>>>(n * n, a, b, c);
    place<<<4096, 256>>>(n * n, a, c);
    deposit<<<4096, 256>>>(1 << 16, a, d);
    convolve<<<dim3(n / 32, n / 8), block>>>(n, a, b);
    diffuse<<<dim3(5, 20), block>>>(160, a, b);
    curl<<<dim3(n / 32, n / 8), block>>>(n, a, b, c);
    drift<<<n * n / 7 / 256, 256>>>(reinterpret_cast<Particle*>(d));
    return finish();
}
