// Latency and issue interval of each pipeline, barriers, branches and the instruction caches, in cycles.
#include "micro.h"

using namespace micro;

constexpr int kRounds = 8, kUnroll = 64;

#define OPERATION(Name, Type, constraint, text)                       \
    struct Name {                                                     \
        using Value = Type;                                           \
        static __device__ void step(Type& x, Type y) {                \
            asm volatile(text : "+" constraint(x) : constraint(y));   \
        }                                                             \
    }

OPERATION(Ffma, float, "f", "fma.rn.f32 %0, %0, %1, %1;");
OPERATION(Fadd, float, "f", "add.rn.f32 %0, %0, %1;");
OPERATION(Shift, uint32_t, "r", "shf.l.wrap.b32 %0, %0, %1, %0;");
OPERATION(Imad, uint32_t, "r", "mad.lo.u32 %0, %0, %0, %1;");
OPERATION(ImadHigh, uint32_t, "r", "mul.hi.u32 %0, %0, %1;");
OPERATION(ImadWide, uint64_t, "l", "{.reg .b32 a, b; mov.b64 {a, b}, %0; mad.wide.u32 %0, a, b, %1;}");
OPERATION(Dot4, uint32_t, "r", "dp4a.u32.u32 %0, %0, %1, %1;");
OPERATION(Select, float, "f", "{.reg .pred p; setp.lt.f32 p, %0, %1; selp.f32 %0, 3.0, %0, p;}");
OPERATION(FfmaShift, uint32_t, "r", "fma.rn.f32 %0, %0, %1, %1; shf.l.wrap.b32 %0, %0, %1, %0;");
OPERATION(FfmaImad, uint32_t, "r", "fma.rn.f32 %0, %0, %1, %1; mad.lo.u32 %0, %0, %0, %1;");
OPERATION(Hfma2, uint32_t, "r", "fma.rn.f16x2 %0, %0, %1, %1;");
OPERATION(Dfma, double, "d", "fma.rn.f64 %0, %0, %1, %1;");
OPERATION(Exp2, float, "f", "ex2.approx.ftz.f32 %0, %0;");
OPERATION(Popc, uint32_t, "r", "popc.b32 %0, %0;");
OPERATION(FindBit, uint32_t, "r", "bfind.u32 %0, %0;");
OPERATION(IntToFloat, uint32_t, "r", "cvt.rn.f32.s32 %0, %0;");
OPERATION(FloatToInt, uint32_t, "r", "cvt.rzi.s32.f32 %0, %0;");
OPERATION(Widen, uint32_t, "r", "{.reg .b64 d; .reg .b32 a; cvt.f64.f32 d, %0; mov.b64 {a, %0}, d;}");
OPERATION(Shuffle, uint32_t, "r", "shfl.sync.idx.b32 %0, %0, %1, 31, -1;");
OPERATION(Ballot, uint32_t, "r", "{.reg .pred p; setp.lt.u32 p, %0, %1; vote.sync.ballot.b32 %0, p, -1;}");
OPERATION(Match, uint32_t, "r", "match.any.sync.b32 %0, %0, -1;");
OPERATION(Divide, float, "f", "div.rn.f32 %0, %1, %0;");
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
OPERATION(Reduce, uint32_t, "r", "xor.b32 %0, %0, %1; redux.sync.add.u32 %0, %0, -1;");
#else
OPERATION(Reduce, uint32_t, "r", "trap;");
#endif

struct Tile {
    uint32_t word[4];
    __device__ Tile(uint32_t seed = 0) : word{seed, seed, seed, seed} {}
    __device__ explicit operator uint32_t() const { return word[0] ^ word[1] ^ word[2] ^ word[3]; }
};

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
#define PRODUCT_TEXT(text) text
#else
#define PRODUCT_TEXT(text) "trap;"
#endif
#define PRODUCT(Name, text)                                                                                 \
    struct Name {                                                                                           \
        using Value = Tile;                                                                                 \
        static __device__ void step(Tile& x, Tile y) {                                                      \
            asm volatile(PRODUCT_TEXT("mma.sync.aligned." text)                                             \
                         : "+r"(x.word[0]), "+r"(x.word[1]), "+r"(x.word[2]), "+r"(x.word[3])               \
                         : "r"(y.word[0]), "r"(y.word[1]), "r"(y.word[2]), "r"(y.word[3]));                 \
        }                                                                                                   \
    }

PRODUCT(Hmma16, "m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%4,%5}, {%0,%1,%2,%3};");
PRODUCT(Hmma8, "m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};");
PRODUCT(Tf32, "m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%4,%5}, {%0,%1,%2,%3};");
PRODUCT(Imma, "m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%4,%5}, {%0,%1,%2,%3};");

template <class Operation, int kChains>
__global__ void chains(Result* result, uint32_t seed) {
    using Value = typename Operation::Value;
    const Value y = Value(seed + threadIdx.x);
    Value x[kChains];
    for (int chain = 0; chain < kChains; ++chain) x[chain] = Value(seed * threadIdx.x + chain + 1);
    time_rounds(result, kRounds, [&] {
#pragma unroll
        for (int i = 0; i < kUnroll; ++i) Operation::step(x[i % kChains], y);
    });
    for (const Value& value : x) keep(result, uint32_t(value));
}

// The interval is per sub-core, with four warps of four independent chains on each.
template <class Operation>
void pipeline(const std::string& name) {
    report("latency." + name, 1, [] { return cycles_of(chains<Operation, 1>, 1, 32, 3) / (kRounds * kUnroll); });
    report("interval." + name, 4, [] { return cycles_of(chains<Operation, 4>, 1, 512, 3) / (kRounds * kUnroll * 4); });
}

__global__ void barriers(Result* result) {
    time_rounds(result, kRounds, [] {
#pragma unroll
        for (int i = 0; i < kUnroll; ++i) asm volatile("bar.sync 0;");
    });
}

__global__ void short_loop(Result* result, int rounds, float x) {
    time_rounds(result, rounds, [&] { Ffma::step(x, x); });
    keep(result, x);
}

// Lanes leave an inner loop after 1 to `paths` turns, and reconverge behind it.
__global__ void divergent_loop(Result* result, int paths, float x) {
    const int turns = threadIdx.x % paths + 1;
    time_rounds(result, kUnroll, [&] {
#pragma unroll 1
        for (int i = 0; i < turns; ++i) Ffma::step(x, x);
        __syncwarp();
    });
    keep(result, x);
}

// The first `taken` lanes run one arm of a branch and the rest the other.
__global__ void two_arms(Result* result, int taken, float x) {
    uint32_t bits = threadIdx.x;
    time_rounds(result, kUnroll, [&] {
        if (threadIdx.x % 32 < taken) {
            for (int i = 0; i < 16; ++i) Ffma::step(x, x);
        } else {
            for (int i = 0; i < 16; ++i) Shift::step(bits, bits);
        }
        __syncwarp();
    });
    keep(result, bits + x);
}

template <int kKib>
__global__ void long_loop(Result* result, float y) {
    float x[4] = {y, y + 1, y + 2, y + 3};
    time_rounds(result, 2, [&] {
#pragma unroll
        for (int i = 0; i < kKib * 64; ++i) Ffma::step(x[i % 4], y);
    });
    keep(result, x[0] + x[1] + x[2] + x[3]);
}

template <int... kKib>
void instruction_caches() {
    (report("fetch.one_warp", kKib, [] { return cycles_of(long_loop<kKib>, 1, 32, 1) / (kKib * 128); }), ...);
    (report("fetch.four_warps", kKib, [] { return cycles_of(long_loop<kKib>, 1, 128, 1) / (kKib * 128); }), ...);
}

int main(int argc, char** argv) {
    start("pipelines", argc, argv);
    pipeline<Ffma>("ffma");
    pipeline<Fadd>("fadd");
    pipeline<Shift>("shift");
    pipeline<Imad>("imad");
    pipeline<ImadHigh>("imad_high");
    pipeline<ImadWide>("imad_wide");
    pipeline<Dot4>("dp4a");
    pipeline<Select>("compare_select");
    pipeline<FfmaShift>("ffma_shift");
    pipeline<FfmaImad>("ffma_imad");
    pipeline<Hfma2>("hfma2");
    pipeline<Dfma>("dfma");
    pipeline<Exp2>("ex2");
    pipeline<Popc>("popc");
    pipeline<FindBit>("bfind");
    pipeline<IntToFloat>("i2f");
    pipeline<FloatToInt>("f2i");
    pipeline<Widen>("f2d");
    pipeline<Shuffle>("shuffle");
    pipeline<Ballot>("compare_ballot");
    pipeline<Match>("match");
    pipeline<Divide>("divide");
    if (gpu.major >= 8) {
        pipeline<Reduce>("xor_redux");
        pipeline<Hmma16>("mma_f16_k16");
        pipeline<Hmma8>("mma_f16_k8");
        pipeline<Tf32>("mma_tf32_k8");
        pipeline<Imma>("mma_s8_k32");
    }
    for (int warps : {1, 2, 4, 8, 16, 32}) {
        report("barrier", warps, [&] { return cycles_of(barriers, 1, 32 * warps) / (kRounds * kUnroll); });
        report("branch.loop", warps, [&] { return cycles_of(short_loop, 1, 32 * warps, 256, 1) / 256; });
        report("branch.arms_warps", warps, [&] { return cycles_of(two_arms, 1, 32 * warps, 16, 1) / kUnroll; });
    }
    for (int paths : {1, 2, 4, 16})
        report("branch.exits", paths, [&] { return cycles_of(divergent_loop, 1, 32, paths, 1) / kUnroll; });
    for (int taken : {0, 16, 32})
        report("branch.arms", taken, [&] { return cycles_of(two_arms, 1, 32, taken, 1) / kUnroll; });
    instruction_caches<8, 24, 48, 96, 160>();
}
