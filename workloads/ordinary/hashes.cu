// Hashes and ciphers: rotations, byte swaps, long unrolled rounds, and 64-bit multiplies.
#include "../each.h"

template <class T>
__host__ __device__ T rotate_left(T x, int n) {
    return x << n | x >> (8 * sizeof(T) - n);
}

struct Sha1 {
    __host__ __device__ uint32_t operator()(uint32_t nonce) const {
        uint32_t w[16] = {nonce, 0x80000000u};
        w[15] = 32;
        uint32_t a = 0x67452301, b = 0xefcdab89, c = 0x98badcfe, d = 0x10325476, e = 0xc3d2e1f0;
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
        for (int i = 0; i < 80; ++i) {
            if (i >= 16) w[i % 16] = rotate_left(w[(i - 3) % 16] ^ w[(i - 8) % 16] ^ w[(i - 14) % 16] ^ w[i % 16], 1);
            const uint32_t f = i < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                               : i < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                               : i < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                                        : (b ^ c ^ d) + 0xca62c1d6;
            const uint32_t next = rotate_left(a, 5) + f + e + w[i % 16];
            e = d, d = c, c = rotate_left(b, 30), b = a, a = next;
        }
        return a + 0x67452301;
    }
};

struct ChaCha {
    uint32_t key[8];
    __host__ __device__ static void quarter(uint32_t& a, uint32_t& b, uint32_t& c, uint32_t& d) {
        a += b, d = rotate_left(d ^ a, 16), c += d, b = rotate_left(b ^ c, 12);
        a += b, d = rotate_left(d ^ a, 8), c += d, b = rotate_left(b ^ c, 7);
    }
    __host__ __device__ uint32_t operator()(uint32_t counter) const {
        uint32_t x[16] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
        for (int i = 0; i < 8; ++i) x[4 + i] = key[(i + counter) % 8];
        x[12] = counter;
        for (int round = 0; round < 10; ++round) {
            for (int i = 0; i < 4; ++i) quarter(x[i], x[4 + i], x[8 + i], x[12 + i]);
            for (int i = 0; i < 4; ++i) quarter(x[i], x[4 + (i + 1) % 4], x[8 + (i + 2) % 4], x[12 + (i + 3) % 4]);
        }
        uint32_t folded = 0;
        for (uint32_t word : x) folded = folded * 31 + word;
        return folded;
    }
};

struct Keccak {
    __host__ __device__ uint64_t operator()(uint32_t seed) const {
        uint64_t s[25] = {seed, ~uint64_t(seed) << 7};
        for (uint64_t round = 1; round <= 6; ++round) {
            uint64_t parity[5], moved[25];
            for (int x = 0; x < 5; ++x) parity[x] = s[x] ^ s[x + 5] ^ s[x + 10] ^ s[x + 15] ^ s[x + 20];
            for (int i = 0; i < 25; ++i) {
                const uint64_t lane = s[i] ^ parity[(i + 4) % 5] ^ rotate_left(parity[(i + 1) % 5], 1);
                moved[i / 5 + (2 * (i % 5) + 3 * (i / 5)) % 5 * 5] = rotate_left(lane, i * (i + 1) / 2 % 63 + 1);
            }
            for (int i = 0; i < 25; ++i)
                s[i] = moved[i] ^ (~moved[i / 5 * 5 + (i + 1) % 5] & moved[i / 5 * 5 + (i + 2) % 5]);
            s[0] ^= round * 0x8000000080008009ull;
        }
        return s[0] + s[7] + s[24];
    }
};

struct Murmur {
    __host__ __device__ uint64_t operator()(uint32_t seed) const {
        uint64_t h = seed;
        for (uint32_t i = 0; i <= seed % 7; ++i) {
            h = (h ^ h >> 33) * 0xff51afd7ed558ccdull;
            h = (h ^ h >> 33) * 0xc4ceb9fe1a85ec53ull;
            h = rotate_left(h, 1 + int(h % 63));
        }
        return h;
    }
};

struct Crc {
    __host__ __device__ uint32_t operator()(uint32_t word) const {
        const uint32_t swapped = word << 24 | (word & 0xff00) << 8 | (word >> 8 & 0xff00) | word >> 24;
        uint32_t crc = ~0u;
        for (int byte = 0; byte < 4; ++byte) {
            crc ^= uint8_t(swapped >> 8 * byte);
            for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (0xedb88320 & -(crc & 1));
        }
        return ~crc;
    }
};

struct Rc4 {
    __host__ __device__ uint32_t operator()(uint32_t key) const {
        uint8_t state[256], j = 0;
        for (int i = 0; i < 256; ++i) state[i] = i;
        for (int i = 0; i < 256; ++i) {
            const uint8_t old = state[i];
            j += old + uint8_t(key >> i % 4 * 8);
            state[i] = state[j];
            state[j] = old;
        }
        uint32_t result;
        memcpy(&result, state + key % 250, sizeof result);
        return result;
    }
};

int main(int argc, char** argv) {
    wl::Random random;
    const auto seeds = random.words(2001 * wl::start("hashes", argc, argv));
    ChaCha chacha;
    for (uint32_t& word : chacha.key) word = random.bits32();
    wl::expect_same("sha1", Sha1(), seeds);
    wl::expect_same("chacha", chacha, seeds);
    wl::expect_same("keccak", Keccak(), seeds);
    wl::expect_same("murmur", Murmur(), seeds);
    wl::expect_same("crc", Crc(), seeds);
    wl::expect_same("rc4", Rc4(), seeds);
    return wl::pass();
}
