// Strings: base64 from a constant table, string literals, number formatting and parsing, and UTF-8.
#include "../each.h"

#define ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
__constant__ char alphabet[] = ALPHABET;

__global__ void base64(int groups, const uchar3* in, char4* out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= groups) return;
    const unsigned bits = in[i].x << 16 | in[i].y << 8 | in[i].z;
    out[i] = make_char4(alphabet[bits >> 18], alphabet[bits >> 12 & 63], alphabet[bits >> 6 & 63], alphabet[bits & 63]);
}

__host__ __device__ char* append(char* end, const char* text) {
    while ((*end = *text++)) ++end;
    return end;
}

__host__ __device__ uint32_t hash_of(const char* text) {
    uint32_t hash = 5381;
    while (*text) hash = hash * 33 + static_cast<unsigned char>(*text++);
    return hash;
}

struct Roman {
    __host__ __device__ uint32_t operator()(uint32_t seed) const {
        static const char* const numerals[] = {"M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I"};
        const short values[] = {1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1};
        char text[32] = "", *end = append(text, seed & 1 << 20 ? "anno " : "no. ");
        for (int number = seed % 4000, i = 0; number > 0; ++i)
            for (; number >= values[i]; number -= values[i]) end = append(end, numerals[i]);
        return hash_of(text);
    }
};

struct PrintAndParse {
    __host__ __device__ long long operator()(uint32_t seed) const {
        const int base = 2 + seed % 35, number = int(seed) >> seed % 13;
        char text[40];
        memset(text, ' ', sizeof text);
        char* start = text + sizeof text;
        *--start = 0;
        unsigned rest = number < 0 ? 0u - number : number;
        do *--start = rest % base + (rest % base < 10 ? '0' : 'a' - 10);
        while (rest /= base);
        if (number < 0) *--start = '-';

        const char* next = text;
        while (*next == ' ') ++next;
        const bool negative = *next == '-';
        long long value = 0;
        for (next += negative; *next; ++next) value = value * base + (*next <= '9' ? *next - '0' : *next - 'a' + 10);
        return (negative ? -value : value) * 1000 + hash_of(start) % 1000;
    }
};

// The first code point in four bytes, or minus the reason why there is none.
struct Utf8 {
    __host__ __device__ int operator()(uint32_t word) const {
        if (word % 3) word = (word & 0x3f3f3fff) | 0x80808000;
        const auto* bytes = reinterpret_cast<const signed char*>(&word);
        if (bytes[0] >= 0) return bytes[0];
        const int length = (bytes[0] & 0xe0) == 0xc0   ? 2
                           : (bytes[0] & 0xf0) == 0xe0 ? 3
                           : (bytes[0] & 0xf8) == 0xf0 ? 4
                                                       : 0;
        if (length == 0) return -1;
        int point = bytes[0] & 0x7f >> length;
        for (int i = 1; i < length; ++i) {
            if (bytes[i] >= -64) return -2;
            point = point << 6 | (bytes[i] & 63);
        }
        return point > 0x10ffff || (point >= 0xd800 && point < 0xe000) ? -3 : point;
    }
};

int main(int argc, char** argv) {
    const int n = 4001 * wl::start("text", argc, argv);
    wl::Random random;
    const auto bytes = random.words<unsigned char>(3 * n);
    wl::Buffer<unsigned char> d_bytes(bytes);
    wl::Buffer<char> d_encoded(4 * n);
    wl::time_kernels([&] { base64<<<wl::ceil_div(n, 256), 256>>>(n, d_bytes.as<uchar3>(), d_encoded.as<char4>()); });
    std::vector<char> encoded(4 * n);
    for (int i = 0; i < 4 * n; ++i) {
        int digit = 0;
        for (int bit = 6 * i; bit < 6 * i + 6; ++bit) digit = 2 * digit + (bytes[bit / 8] >> (7 - bit % 8) & 1);
        encoded[i] = ALPHABET[digit];
    }
    wl::expect_equal("base64", d_encoded.read(), encoded);

    const auto seeds = random.words(n);
    wl::expect_same("roman", Roman(), seeds);
    wl::expect_same("print and parse", PrintAndParse(), seeds);
    wl::expect_same("utf-8", Utf8(), seeds);
    return wl::pass();
}
