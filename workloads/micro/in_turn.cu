// `in_turn SCALE LIBRARY...` runs workloads, built as shared libraries, in one process: a profiler takes longer to
// start than they take to run. A launch of `next_workload` comes before each.
#include <dlfcn.h>

#include "../workload.h"

__global__ void next_workload() {}

int main(int argc, char** argv) {
    for (int i = 2; i < argc; ++i) {
        void* const library = dlopen(argv[i], RTLD_NOW);
        if (!library) wl::fail("%s", dlerror());
        next_workload<<<1, 1>>>();
        char* arguments[] = {argv[i], argv[1], nullptr};
        reinterpret_cast<int (*)(int, char**)>(dlsym(library, "main"))(2, arguments);
        std::fflush(stdout);
    }
}
