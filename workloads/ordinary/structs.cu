// C++ as people write it: bit fields, unions, packed records, templates, lambdas, destructors and big arguments.
#include "../each.h"

struct Flags {
    unsigned kind : 3;
    int delta : 11;
    unsigned char ready : 1;
    long long big : 40;
};

struct BitFields {
    __host__ __device__ long long operator()(Flags flags, uint32_t seed) const {
        flags.delta += flags.kind * 100;
        if (flags.ready) flags.big = flags.big * 3 + flags.delta;
        flags.kind = seed;
        return flags.big - flags.delta * int(flags.kind);
    }
};

#pragma pack(push, 1)
struct Packed {
    char tag;
    double weight;
    short level;
    uint32_t id;
};
#pragma pack(pop)

struct Unpack {
    __host__ __device__ uint64_t operator()(Packed record) const {
        union {
            double real;
            uint64_t bits;
            signed char bytes[8];
            uint16_t halves[4];
        } view;
        view.real = record.weight;
        view.halves[record.id % 4] += record.level;
        return view.bits + view.bytes[record.tag & 7];
    }
};

template <class T, int Rows, int Columns>
struct Matrix {
    T at[Rows][Columns];
    template <int Width>
    __host__ __device__ Matrix<T, Rows, Width> operator*(const Matrix<T, Columns, Width>& other) const {
        Matrix<T, Rows, Width> product{};
        for (int r = 0; r < Rows; ++r)
            for (int c = 0; c < Width; ++c)
                for (int k = 0; k < Columns; ++k) product.at[r][c] += at[r][k] * other.at[k][c];
        return product;
    }
};

using Square = Matrix<uint32_t, 3, 3>;

__host__ __device__ __noinline__ Square raised(Square base, unsigned exponent) {
    Square result{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    for (; exponent; exponent /= 2, base = base * base)
        if (exponent % 2) result = result * base;
    return result;
}

struct Tribonacci {
    __host__ __device__ uint32_t operator()(uint32_t seed) const {
        return (raised({{{1, 1, 1}, {1, 0, 0}, {0, 1, 0}}}, seed % 1000) * Matrix<uint32_t, 3, 1>{{{seed}, {1}, {2}}})
            .at[seed % 3][0];
    }
};

template <class T, int Capacity>
class Stack {
public:
    __host__ __device__ explicit Stack(int& leftovers) : leftovers_(leftovers) {}
    __host__ __device__ ~Stack() { leftovers_ += size_; }
    __host__ __device__ bool push(T item) { return size_ < Capacity && (items_[size_++] = item, true); }
    __host__ __device__ T pop(T otherwise) { return size_ ? items_[--size_] : otherwise; }

private:
    T items_[Capacity];
    int size_ = 0;
    int& leftovers_;
};

struct Pair {
    short first;
    bool second;
};

struct Table {
    short entries[301];
    __host__ __device__ int operator()(uint32_t seed) const {
        int total = 0;
        const auto look_up = [&](auto... indices) { return (entries[indices % 301] + ...); };
        Stack<Pair, 6> outer(total);
        for (uint32_t bits = seed; bits; bits >>= 2) {
            Stack<char, 2> inner(total);
            inner.push(bits);
            if (bits & 1) {
                if (!outer.push({short(look_up(bits, seed, bits / 7)), bool(bits & 2)})) return total;
            } else {
                const auto [value, negate] = outer.pop({7, false});
                total += negate ? -value : value + static_cast<signed char>(inner.pop(0));
            }
        }
        return total;
    }
};

__global__ void mixed_arguments(char a, double b, short c, float3 d, bool e, long long f, uchar2 g, double* out) {
    out[threadIdx.x] = a + b + c + (threadIdx.x % 2 ? d.x : d.z) + (e ? f : -f) + g.y * int(threadIdx.x);
}

int main(int argc, char** argv) {
    const int n = 3000 * wl::start("structs", argc, argv);
    wl::Random random;
    const auto seeds = random.words(n);
    std::vector<Flags> flags(n);
    std::vector<Packed> records(n);
    for (int i = 0; i < n; ++i) {
        flags[i] = {random.bits32() % 8, random.integer(-1000, 1000), static_cast<unsigned char>(i % 2),
                    static_cast<long long>(random.bits64()) >> 24};
        records[i] = {char(random.bits32()), random.real(-1e9, 1e9), short(random.bits32()), random.bits32()};
    }
    Table table;
    for (short& entry : table.entries) entry = random.bits32();
    wl::expect_same("bit fields", BitFields(), flags, seeds);
    wl::expect_same("packed", Unpack(), records);
    wl::expect_same("matrices", Tribonacci(), seeds);
    wl::expect_same("stacks", table, seeds);

    wl::Buffer<double> d_out(3);
    wl::time_kernels(
        [&] { mixed_arguments<<<1, 3>>>(5, 0.5, -300, {1, 2, 3}, true, 1ll << 40, {9, 200}, d_out.get()); });
    const double base = 5 + 0.5 - 300 + 0x1p40;
    wl::expect_equal("arguments", d_out.read(), {base + 3, base + 201, base + 403});
    return wl::pass();
}
