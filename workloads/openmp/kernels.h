// The inputs and the checks that kernels.c and kernels.cu share. Their arguments are a kernel's name and its size.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The stencil's grid is this wide.
enum { WIDTH = 1024 };

static void saxpy(int n, float a, const float* x, float* y);
static float reduction(int n, const float* x);
static void stencil(int width, int height, const float* in, float* out);

#define SMOOTHED(in, i, width) (0.5f * in[i] + 0.125f * ((in[i - 1] + in[i + 1]) + (in[i - width] + in[i + width])))

// The inputs are small whole numbers, so that every result is exact in any order.
int main(int argc, char** argv) {
    if (argc != 3) return fprintf(stderr, "usage: %s saxpy|reduction|stencil ELEMENTS\n", argv[0]), 2;
    const int n = atoi(argv[2]);
    float *x = (float*)malloc(n * sizeof(float)), *y = (float*)calloc(n, sizeof(float)), sum = 0;
    for (int i = 0; i < n; ++i) sum += x[i] = (i * 2654435761u >> 20) % 3 - 1.0f;
    int wrong = 0;
    if (!strcmp(argv[1], "saxpy")) {
        for (int i = 0; i < n; ++i) y[i] = i % 7;
        saxpy(n, 3, x, y);
        for (int i = 0; i < n; ++i) wrong += y[i] != 3 * x[i] + i % 7;
    } else if (!strcmp(argv[1], "reduction")) {
        wrong = reduction(n, x) != sum;
    } else {
        stencil(WIDTH, n / WIDTH, x, y);
        for (int i = WIDTH; i < (n / WIDTH - 1) * WIDTH; ++i)
            wrong += (i + 1) % WIDTH > 1 && y[i] != SMOOTHED(x, i, WIDTH);
    }
    puts(wrong ? "FAIL" : "PASS");
    return wrong != 0;
}
