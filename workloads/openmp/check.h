// What the OpenMP programs share. A failed CHECK, on either side, is printed and makes `finish` fail.
#pragma once
#include <omp.h>
#include <stdio.h>

#pragma omp begin declare target
int failures;

static inline void fail_at(int line) {
    int earlier;
#pragma omp atomic capture
    earlier = failures++;
    if (earlier < 10) printf("line %d failed in team %d, thread %d\n", line, omp_get_team_num(), omp_get_thread_num());
}
#pragma omp end declare target

#define CHECK(...) ((__VA_ARGS__) ? (void)0 : fail_at(__LINE__))
#define PRAGMA(...) _Pragma(#__VA_ARGS__)

static inline int finish(void) {
    const int on_host = failures;
#pragma omp target update from(failures)
    puts(on_host + failures ? "FAIL" : "PASS");
    return on_host + failures != 0;
}
