// Three kernels as people write them in OpenMP, with no tuning clauses. kernels.cu has them in CUDA.
#include "kernels.h"

static void saxpy(int n, float a, const float* x, float* y) {
#pragma omp target teams distribute parallel for map(to : x[:n]) map(y[:n])
    for (int i = 0; i < n; ++i) y[i] = a * x[i] + y[i];
}

static float reduction(int n, const float* x) {
    float sum = 0;
#pragma omp target teams distribute parallel for map(to : x[:n]) reduction(+ : sum)
    for (int i = 0; i < n; ++i) sum += x[i];
    return sum;
}

static void stencil(int width, int height, const float* in, float* out) {
#pragma omp target teams distribute parallel for collapse(2) map(to : in[:width * height]) map(out[:width * height])
    for (int y = 1; y < height - 1; ++y)
        for (int x = 1; x < width - 1; ++x) out[y * width + x] = SMOOTHED(in, y * width + x, width);
}
