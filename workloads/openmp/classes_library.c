// Device code for classes.cpp that is compiled apart from it.
#include <omp.h>

#pragma omp begin declare target
int describe_thread(void) { return 1000 * omp_get_level() + omp_get_thread_num(); }

int count_threads(int wanted) {
    int count = 0;
#pragma omp parallel num_threads(wanted) reduction(+ : count)
    count += 1;
    return count;
}
#pragma omp end declare target
