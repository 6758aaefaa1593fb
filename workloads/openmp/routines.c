// Every user routine, in generic mode and in SPMD mode. The expected values are the OpenMP specification's.
#include <stdint.h>

#include "check.h"

#pragma omp begin declare target
#if defined(__NVPTX__)
signed char __kmpc_is_spmd_exec_mode(void);
int __xlf_omp_is_initial_device_i4(void);
long __xlf_omp_is_initial_device_i8(void), __xlf_omp_get_team_num_i4(void), __xlf_omp_get_num_teams_i4(void);
void xlf_debug_print_int(int*), xlf_debug_print_long(long*), xlf_debug_print_float(float*);
void xlf_debug_print_double(double*), xlf_debug_print_addr(void*);
#define ON_DEVICE(...) __VA_ARGS__
#else
#define ON_DEVICE(...)
#endif

enum { TEAMS = 3, THREADS = 40 };
static int int_value = -7;
static long long_value = 1L << 40;
static float float_value = 1.5f;
static double double_value = 2.25;

static void fixed_answers(int devices) {
    const double start = omp_get_wtime();
    CHECK(omp_get_wtick() > 0 && omp_get_wtick() <= 1e-6);
    while (omp_get_wtime() == start) continue;
    CHECK(omp_get_wtime() > start && omp_get_wtime() < start + 600);

    CHECK(omp_get_thread_limit() == THREADS && omp_get_num_procs() >= THREADS);
    CHECK(omp_get_num_teams() == TEAMS && omp_get_team_num() < TEAMS);
    CHECK(omp_get_max_teams() == 7 && omp_get_teams_thread_limit() == 64);
    CHECK(omp_get_cancellation() == 0 && omp_get_max_task_priority() == 0);
    CHECK(!omp_is_initial_device() && omp_get_device_num() == 0);
    CHECK(omp_get_num_devices() == devices && omp_get_initial_device() == devices);

    int untouched = 99;
    omp_get_place_proc_ids(0, &untouched);
    omp_get_partition_place_nums(&untouched);
    CHECK(omp_get_proc_bind() == omp_proc_bind_false && omp_get_num_places() == 0 && untouched == 99);
    CHECK(omp_get_place_num() == -1 && omp_get_place_num_procs(0) == 0 && omp_get_partition_num_places() == 0);

    ON_DEVICE(CHECK(__xlf_omp_is_initial_device_i4() == 0 && __xlf_omp_is_initial_device_i8() == 0));
    ON_DEVICE(CHECK(__xlf_omp_get_team_num_i4() == omp_get_team_num() && __xlf_omp_get_num_teams_i4() == TEAMS));
}

static void debug_prints(void) {
    ON_DEVICE(xlf_debug_print_int(&int_value), xlf_debug_print_long(&long_value), xlf_debug_print_float(&float_value));
    ON_DEVICE(xlf_debug_print_double(&double_value), xlf_debug_print_addr((void*)0x10), xlf_debug_print_int(0));
}

// `thread` and `size` are those of level 1. Deeper regions have one thread.
static void nesting(int level, int thread, int size) {
    CHECK(omp_get_level() == level && omp_get_active_level() == (size > 1) && omp_in_parallel() == (size > 1));
    CHECK(omp_get_thread_num() == (level == 1 ? thread : 0) && omp_get_num_threads() == (level == 1 ? size : 1));
    for (int at = -1; at <= level + 1; ++at) {
        const int exists = at >= 0 && at <= level;
        CHECK(omp_get_ancestor_thread_num(at) == (!exists ? -1 : at == 1 ? thread : 0));
        CHECK(omp_get_team_size(at) == (!exists ? -1 : at == 1 ? size : 1));
    }
}

static void set_controls(int n) {
    omp_set_num_threads(n + 1);
    omp_set_dynamic(n & 1);
    omp_set_max_active_levels(n & 2);
    omp_set_schedule((omp_sched_t)(1 + n % 3), n + 2);
    omp_set_default_device(n);
    omp_set_default_allocator((omp_allocator_handle_t)(1 + n % 8));
}

static int has_controls(int n) {
    omp_sched_t kind;
    int chunk;
    omp_get_schedule(&kind, &chunk);
    return omp_get_max_threads() == n + 1 && omp_get_dynamic() == (n & 1) &&
           omp_get_max_active_levels() == (n & 2) / 2 && kind == 1 + n % 3 && chunk == n + 2 &&
           omp_get_default_device() == n && omp_get_default_allocator() == 1 + n % 8;
}

// LLVM merges the calls within one function, even across the start of an undeferred task.
__attribute__((noinline)) static int in_final(void) { return omp_in_final(); }

// Each task has its own control variables, which start as its parent's.
static void controls(int n) {
    set_controls(n);
    CHECK(has_controls(n) && !in_final() && !omp_in_explicit_task());
#pragma omp task
    {
        CHECK(has_controls(n) && !in_final() && omp_in_explicit_task());
        set_controls(n + 1);
#pragma omp task final(1) if (0)
        {
            CHECK(has_controls(n + 1) && in_final());
            set_controls(n + 2);
#pragma omp task
            CHECK(has_controls(n + 2) && in_final());
        }
        CHECK(has_controls(n + 1) && !in_final());
    }
#pragma omp taskwait
#pragma omp parallel num_threads(2)
    {
        CHECK(has_controls(n));
        set_controls(n + 3 + omp_get_thread_num());
    }
    CHECK(has_controls(n));

    omp_sched_t kind;
    int chunk;
    omp_set_schedule((omp_sched_t)(omp_sched_dynamic | omp_sched_monotonic), 0);
    omp_get_schedule(&kind, &chunk);
    CHECK(kind == (omp_sched_dynamic | omp_sched_monotonic) && chunk == 1);
    omp_set_max_active_levels(0);
    omp_set_nested(1);
    CHECK(omp_get_max_active_levels() == omp_get_supported_active_levels() && !omp_get_nested());
}

static void uncontended_locks(void) {
    omp_lock_t lock;
    omp_init_lock(&lock);
    CHECK(omp_test_lock(&lock));
#pragma omp task shared(lock)
    CHECK(!omp_test_lock(&lock));
#pragma omp taskwait
    omp_unset_lock(&lock);
    omp_set_lock(&lock);
    omp_unset_lock(&lock);
    omp_destroy_lock(&lock);

    omp_nest_lock_t nest;
    omp_init_nest_lock_with_hint(&nest, omp_sync_hint_none);
    omp_set_nest_lock(&nest);
    CHECK(omp_test_nest_lock(&nest) == 2);
    omp_unset_nest_lock(&nest);
    // A lock belongs to a task, not to a thread.
#pragma omp task shared(nest)
    CHECK(omp_test_nest_lock(&nest) == 0);
#pragma omp taskwait
    omp_unset_nest_lock(&nest);
    CHECK(omp_test_nest_lock(&nest) == 1);
    omp_unset_nest_lock(&nest);
    omp_destroy_nest_lock(&nest);
}

static void allocators(void) {
    int* numbers = omp_calloc(8, sizeof(int), omp_default_mem_alloc);
    CHECK(numbers[7] == 0);
    numbers[7] = 5;
    numbers = omp_realloc(numbers, 400, omp_null_allocator, omp_null_allocator);
    CHECK(numbers[7] == 5 && omp_alloc(0, omp_default_mem_alloc) == 0);
    omp_free(numbers, omp_null_allocator);
    char* aligned = omp_aligned_calloc(256, 2, 128, omp_low_lat_mem_alloc);
    CHECK((uintptr_t)aligned % 256 == 0 && aligned[255] == 0);
    omp_free(aligned, omp_low_lat_mem_alloc);

    omp_alloctrait_t traits[] = {
        {omp_atk_alignment, 64}, {omp_atk_pool_size, 100}, {omp_atk_fallback, omp_atv_null_fb}};
    const omp_allocator_handle_t pool = omp_init_allocator(omp_default_mem_space, 3, traits);
    for (int round = 0; round < 2; ++round) {
        void* first = omp_aligned_alloc(8, 80, pool);
        CHECK(first && (uintptr_t)first % 64 == 0 && !omp_alloc(80, pool));
        omp_free(first, pool);
    }
    omp_destroy_allocator(pool);
}

static void in_region(int spmd, int devices, int* seen) {
    const int thread = omp_get_thread_num();
    ON_DEVICE(CHECK(__kmpc_is_spmd_exec_mode() == spmd));
    seen[omp_get_team_num() * THREADS + thread] += 1;
    CHECK(omp_get_max_threads() == THREADS && !omp_get_dynamic() && omp_get_max_active_levels() == 1);
    fixed_answers(devices);
    nesting(1, thread, THREADS);
#pragma omp parallel
    {
        nesting(2, thread, THREADS);
#pragma omp parallel num_threads(4)
        nesting(3, thread, THREADS);
    }
    controls(thread);
    uncontended_locks();
    allocators();
    if (omp_get_team_num() == 1 && thread == 1) debug_prints();
}

static void sequential(int devices) {
    fixed_answers(devices);
    nesting(0, 0, 1);
    for (int size = 1; size < THREADS; size += 16) {
        omp_set_num_threads(size);
#pragma omp parallel
        nesting(1, omp_get_thread_num(), size);
    }
#pragma omp parallel if (0)
    nesting(1, 0, 1);
    omp_set_max_active_levels(0);
#pragma omp parallel
    nesting(1, 0, 1);
    controls(2);
    uncontended_locks();
    allocators();
}
#pragma omp end declare target

int main(void) {
    const int devices = omp_get_num_devices();
    int seen[TEAMS * THREADS] = {0};
#pragma omp target
    {
        CHECK(omp_get_max_teams() == 0 && omp_get_teams_thread_limit() == 0);
        omp_set_num_teams(7);
        omp_set_teams_thread_limit(64);
    }
    // LLVM 22 takes the main thread's warp out of a constant limit.
    volatile int limit = THREADS;
#pragma omp target teams num_teams(TEAMS) thread_limit(limit) map(seen)
    {
#pragma omp parallel
        in_region(0, devices, seen);
        sequential(devices);
    }
#pragma omp target teams num_teams(TEAMS) thread_limit(THREADS) map(seen)
#pragma omp parallel
    in_region(1, devices, seen);
    for (int i = 0; i < TEAMS * THREADS; ++i) CHECK(seen[i] == 2);
    return finish();
}
