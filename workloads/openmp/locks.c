// Locks and critical sections under contention, among the lanes of one warp and across teams, in both modes.
#include "check.h"

#pragma omp begin declare target
enum { ROUNDS = 2, KINDS = 5 };
static omp_lock_t lock;
static omp_nest_lock_t nest;
int counts[KINDS];

// An update that is lost unless it is alone.
static void bump(volatile int* count) {
    const int old = *count;
    for (volatile int delay = 0; delay < 3; ++delay) continue;
    *count = old + 1;
}

static void contend(void) {
    for (int round = 0; round < ROUNDS; ++round) {
        omp_set_lock(&lock);
        bump(&counts[0]);
        omp_unset_lock(&lock);

        while (!omp_test_lock(&lock)) continue;
        bump(&counts[1]);
        omp_unset_lock(&lock);

        omp_set_nest_lock(&nest);
        CHECK(omp_test_nest_lock(&nest) == 2);
        omp_unset_nest_lock(&nest);
        bump(&counts[2]);
        omp_unset_nest_lock(&nest);

#pragma omp critical
        bump(&counts[3]);
#pragma omp critical(named) hint(omp_sync_hint_contended)
        bump(&counts[4]);
    }
}
#pragma omp end declare target

int main(void) {
#pragma omp target
    {
        omp_init_lock_with_hint(&lock, omp_sync_hint_contended);
        omp_init_nest_lock(&nest);
    }
    const int shapes[][2] = {{1, 32}, {4, 40}, {24, 1}};
    int threads = 0;
    for (int shape = 0; shape < 3; ++shape) {
        const int teams = shapes[shape][0], size = shapes[shape][1];
#pragma omp target teams num_teams(teams) thread_limit(size)
#pragma omp parallel
        contend();
#pragma omp target teams num_teams(teams) thread_limit(size)
        {
            contend();
#pragma omp parallel
            contend();
        }
        threads += teams * (2 * size + 1);
    }
#pragma omp target update from(counts)
    for (int kind = 0; kind < KINDS; ++kind) CHECK(counts[kind] == ROUNDS * threads);
    return finish();
}
