// Compares the device's math functions with the host's in long double, and prints each one's worst error in ulps.
// The argument is the number of inputs for each function.
#define _GNU_SOURCE
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

// Name, arguments, the bounds in double and in float, and the size of the inputs that matter most.
// A bound of zero demands the correctly rounded result.
#define FUNCTIONS(F)                                                                                                  \
    F(exp, (x), 1, 1.5, 750) F(exp2, (x), 1, 1.5, 1100) F(exp10, (x), 1, 1, 330) F(expm1, (x), 1, 1, 70)              \
    F(log, (x), 1, 1, 4) F(log2, (x), 1, 2, 4) F(log10, (x), 1, 1, 4) F(log1p, (x), 1, 1, 2)                          \
    F(pow, (x, y), 1, 1, 200) F(cbrt, (x), 1, 1, 100) F(hypot, (x, y), 1, 1, 100) F(sqrt, (x), 0, 0, 100)             \
    F(sin, (x), 1, 2, 20000) F(cos, (x), 1, 2, 20000) F(tan, (x), 1.5, 1, 20000)                                      \
    F(asin, (x), 1, 1, 1) F(acos, (x), 1, 1, 1) F(atan, (x), 1, 1, 10) F(atan2, (x, y), 1, 1, 10)                     \
    F(sinh, (x), 1, 1, 720) F(cosh, (x), 1, 1, 720) F(tanh, (x), 1, 1, 25)                                            \
    F(asinh, (x), 1, 1, 10) F(acosh, (x), 1, 1, 10) F(atanh, (x), 1, 1, 1)                                            \
    F(erf, (x), 1.5, 1, 6) F(erfc, (x), 2, 1, 28) F(lgamma, (x), 2, 1, 20) F(tgamma, (x), 1.5, 1, 190)                \
    F(fabs, (x), 0, 0, 9) F(floor, (x), 0, 0, 9) F(ceil, (x), 0, 0, 9) F(trunc, (x), 0, 0, 9) F(round, (x), 0, 0, 9)  \
    F(rint, (x), 0, 0, 9) F(nearbyint, (x), 0, 0, 9) F(logb, (x), 0, 0, 9) F(fmod, (x, y), 0, 0, 99)                  \
    F(remainder, (x, y), 0, 0, 99) F(copysign, (x, y), 0, 0, 9) F(fma, (x, y, -x), 0.501, 0.501, 9)                   \
    F(fdim, (x, y), 0.501, 0.501, 9) F(ldexp, (x, WHOLE(y)), 0, 0, 2200) F(scalbn, (x, WHOLE(y)), 0, 0, 300)

// Functions with other results, as expressions that must be equal on both sides. S adds the suffix of the precision.
#define EXPRESSIONS(E, S)                                                                                             \
    E(nextafter, S(nextafter)(x, y)) E(fmin, S(fmin)(x, y) + 0) E(fmax, S(fmax)(x, y) + 0)                            \
    E(frexp, S(frexp)(x, &whole)) E(frexp_exponent, (S(frexp)(x, &whole), isfinite(x) ? whole : 0))                   \
    E(modf, S(modf)(x, &part)) E(modf_whole, (S(modf)(x, &part), part)) E(ilogb, S(ilogb)(x))                         \
    E(remquo, isnan(S(remquo)(x, y, &whole)) ? 0 : whole % 8) E(lrint, SMALL(x) ? S(lrint)(x) : 0)                    \
    E(llrint, SMALL(x) ? S(llrint)(x) : 0) E(lround, SMALL(x) ? S(lround)(x) : 0)                                     \
    E(llround, SMALL(x) ? S(llround)(x) : 0)                                                                          \
    E(sincos, (S(sincos)(x, &part, &other), isnan(part) || part == S(sin)(x) && other == S(cos)(x)))

#define WHOLE(y) ((y) > -1e6 && (y) < 1e6 ? (int)(y) : 0)
#define SMALL(x) ((x) > -1e18 && (x) < 1e18)
#define PLAIN(name) name
#define FLOAT(name) name##f

#define ID(name, ...) ID_##name,
enum { FUNCTIONS(ID) EXPRESSIONS(ID, PLAIN) COUNT };

#define ROW(name, arguments, in_double, in_float, range) {#name, {in_double, in_float}, range},
#define EXACT_ROW(name, expression) {#name, {0, 0}, 50},
static const struct {
    const char* name;
    double bounds[2], range;
} rows[] = {FUNCTIONS(ROW) EXPRESSIONS(EXACT_ROW, PLAIN)};

#define IN_DOUBLE(name, arguments, ...) case ID_##name: return name arguments;
#define IN_FLOAT(name, arguments, ...) case ID_##name: return name##f arguments;
#define IN_LONG_DOUBLE(name, arguments, ...) case ID_##name: return name##l arguments;
#define EXPRESSION(name, expression) case ID_##name: return expression;

#pragma omp begin declare target
static double in_double(int id, double x, double y) {
    int whole;
    double part, other;
    switch (id) { FUNCTIONS(IN_DOUBLE) EXPRESSIONS(EXPRESSION, PLAIN) }
    return 0;
}

static float in_float(int id, float x, float y) {
    int whole;
    float part, other;
    switch (id) { FUNCTIONS(IN_FLOAT) EXPRESSIONS(EXPRESSION, FLOAT) }
    return 0;
}
#pragma omp end declare target

static long double reference(int id, int is_float, long double x, long double y) {
    if (id == ID_sqrt && !is_float) return sqrt(x);
    switch (id) { FUNCTIONS(IN_LONG_DOUBLE) }
    return is_float ? in_float(id, x, y) : in_double(id, x, y);
}

static uint64_t random_bits(void) {
    static uint64_t state = 88172645463325252;
    return state ^= state << 13, state ^= state >> 7, state ^= state << 17;
}

static const double special[] = {
    0, 1, 2, 3, 0.5, 2.5, 10, 171, M_PI, M_PI_2, 1e22, 1e-300, DBL_MAX, DBL_MIN, DBL_TRUE_MIN, FLT_MAX, FLT_TRUE_MIN,
    0x1.6ac5b262ca1ffp+849,  // the double that is nearest to a multiple of a right angle
    INFINITY, NAN,
};
enum { SPECIALS = 2 * sizeof special / sizeof *special };

static double input(int special_index, int is_float, double range) {
    if (special_index >= 0) return special[special_index / 2] * (special_index % 2 ? -1 : 1);
    const uint64_t bits = random_bits(), choice = random_bits() >> 8;
    const double unit = (int64_t)bits * 0x1p-63;
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } any = {bits};
    switch (choice % 8) {
        case 0: return is_float ? any.narrow : any.wide;
        case 1: return ldexp(unit, -(int)(choice / 8 % 64));
        case 2: return 1 + choice / 8 % 2 + ldexp(unit, -(int)(choice / 16 % 40));
        case 3: return round(unit * range * 2) / 2;
        case 4: return unit * 4;
        default: return unit * range;
    }
}

static double error_in_ulps(int id, int is_float, double x, double got, long double want) {
    const double rounded = is_float ? (float)want : (double)want;
    if (isnan(rounded) || isnan(got)) return isnan(rounded) == isnan(got) ? 0 : INFINITY;
    if (signbit(got) != signbit(rounded) && got == rounded) return INFINITY;
    if (isinf(got) || isinf(rounded) || rows[id].bounds[is_float] == 0) return got == rounded ? 0 : INFINITY;
    // lgamma has zeros between the negative integers, near which only its absolute error is small.
    const int exponent = ilogbl(id == ID_lgamma && x < 0 && fabsl(want) < 1 ? 1 : want);
    const int lowest = is_float ? -126 : -1022;
    return ldexpl(fabsl(got - want), (is_float ? 23 : 52) - (exponent < lowest ? lowest : exponent));
}

int main(int argc, char** argv) {
    const int n = SPECIALS * SPECIALS + (argc > 1 ? atoi(argv[1]) : 2000);
    double *x = malloc(n * sizeof *x), *y = malloc(n * sizeof *y), *got = malloc(n * sizeof *got);
    for (int id = 0; id < COUNT; ++id) {
        printf("%-15s", rows[id].name);
        for (int is_float = 0; is_float < 2; ++is_float) {
            const double range = is_float && rows[id].range > 150 && rows[id].range < 2000 ? 160 : rows[id].range;
            for (int i = 0; i < n; ++i) {
                const int is_special = i < SPECIALS * SPECIALS;
                x[i] = input(is_special ? i / SPECIALS : -1, is_float, range);
                y[i] = input(is_special ? i % SPECIALS : -1, is_float, range);
                // Only quiet NaNs: C leaves the others open.
                x[i] = isnan(x[i]) ? NAN : is_float ? (float)x[i] : x[i];
                y[i] = isnan(y[i]) ? NAN : is_float ? (float)y[i] : y[i];
            }
#pragma omp target teams distribute parallel for map(to : x[:n], y[:n]) map(from : got[:n])
            for (int i = 0; i < n; ++i) got[i] = is_float ? in_float(id, x[i], y[i]) : in_double(id, x[i], y[i]);
            double worst = 0;
            int at = 0;
            for (int i = 0; i < n; ++i) {
                const double error = error_in_ulps(id, is_float, x[i], got[i], reference(id, is_float, x[i], y[i]));
                if (error > worst) worst = error, at = i;
            }
            printf(" %6.3f", worst);
            if (worst > rows[id].bounds[is_float]) printf(" (%a and %a give %a)", x[at], y[at], got[at]), ++failures;
        }
        putchar('\n');
    }
    return finish();
}
