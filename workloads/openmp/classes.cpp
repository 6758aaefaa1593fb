// C++ objects in reductions and tasks, and a runtime whose state a separately compiled file shares.
#include <complex>

#include "check.h"

extern "C" int describe_thread(void);
extern "C" int count_threads(int wanted);
#pragma omp declare target(describe_thread, count_threads)

#pragma omp begin declare target
static int alive;

struct Counted {
    int value = 3;
    Counted() { change(1); }
    Counted(const Counted& other) : value(other.value + 1) { change(1); }
    ~Counted() { change(-1); }
    static void change(int by) {
#pragma omp atomic
        alive += by;
    }
};

struct Range {
    short low = 30000;
    double high = -1;
    void include(const Range& other) {
        low = low < other.low ? low : other.low;
        high = high > other.high ? high : other.high;
    }
};
#pragma omp declare reduction(widen:Range : omp_out.include(omp_in))

struct Shape {
    virtual int corners() const = 0;
};
struct Square : Shape {
    int corners() const override { return 4 + omp_get_level(); }
};
#pragma omp end declare target

int main() {
    Range range;
    std::complex<double> sum = 0;
#pragma omp declare reduction(+ : std::complex<double> : omp_out += omp_in)
#pragma omp target teams distribute parallel for num_teams(5) thread_limit(70) \
    reduction(widen : range) reduction(+ : sum)
    for (int i = 2; i < 1000; ++i) {
        range.include({short(i), double(i)});
        sum += std::complex<double>(0, 1) * std::complex<double>(1, i);
    }
    CHECK(range.low == 2 && range.high == 999 && sum == std::complex<double>(-499499, 998));

#pragma omp target
    {
#pragma omp parallel num_threads(33)
        {
            Counted counted;
#pragma omp task firstprivate(counted)
            CHECK(counted.value == 4);
#pragma omp taskloop firstprivate(counted) num_tasks(2)
            for (int i = 0; i < 4; ++i) CHECK(counted.value > 3);
            Shape* volatile shape = new Square;
            CHECK(shape->corners() == 5);
            delete static_cast<Square*>(shape);
        }
        CHECK(alive == 0 && count_threads(37) == 37 && describe_thread() == 0);
    }
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(64)
    for (int i = 0; i < 256; ++i) CHECK(describe_thread() == 1000 + omp_get_thread_num() && count_threads(4) == 1);
    return finish();
}
