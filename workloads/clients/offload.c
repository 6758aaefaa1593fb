// gcc's offload, through OpenMP with -fopenmp and through OpenACC with -fopenacc. It checks itself.
#include <math.h>
#include <stdio.h>
#ifdef _OPENACC
#include <openacc.h>
#define ON_DEVICE acc_on_device(acc_device_nvidia)
#else
#include <omp.h>
#define ON_DEVICE (!omp_is_initial_device())
#endif

enum { N = 64 };
static double a[N][N], b[N][N], product[N][N];

int main(void) {
    for (int i = 0; i < N; ++i)
        for (int j = 0; j < N; ++j) a[i][j] = (i * 7 + j) % 11, b[i][j] = (i + j * 3) % 13;
    double total = 0;
    int on_device = 0, histogram[8] = {0};

#pragma omp target teams distribute parallel for map(to: a, b) map(from: product) map(histogram) reduction(+: total, on_device)
#pragma acc parallel loop gang worker copyin(a, b) copyout(product) copy(histogram) reduction(+: total, on_device)
    for (int i = 0; i < N; ++i) {
        on_device += ON_DEVICE;
        for (int j = 0; j < N; ++j) {
            double sum = 0;
#pragma omp simd reduction(+: sum)
#pragma acc loop vector reduction(+: sum)
            for (int k = 0; k < N; ++k) sum += a[i][k] * b[k][j];
            product[i][j] = sum;
            total += sqrt(sum);
#pragma omp atomic
#pragma acc atomic
            ++histogram[(int)sum % 8];
        }
    }

    int wrong = on_device != N;
    for (int i = 0; i < N; ++i)
        for (int j = 0; j < N; ++j) {
            double sum = 0;
            for (int k = 0; k < N; ++k) sum += a[i][k] * b[k][j];
            wrong += product[i][j] != sum;
            total -= sqrt(sum);
            --histogram[(int)sum % 8];
        }
    for (int bin = 0; bin < 8; ++bin) wrong += histogram[bin] != 0;
    wrong += !(fabs(total) < 1e-6);
    printf("%d wrong\n", wrong);
    return wrong != 0;
}
