// Vector types and loads for the instruction set that this file is compiled with.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#define SEMVID_INLINE inline __attribute__((always_inline))

// Internal linkage: the linker must never swap one instruction set's copy for another's.
namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kRegisters = 32;
#else
constexpr int kLanes = 4, kRegisters = 16;
#endif
constexpr int kChunk = 2 * kLanes;  // elements in one step: two vectors, its halves

typedef float Floats __attribute__((vector_size(4 * kLanes)));
typedef uint32_t Words __attribute__((vector_size(4 * kLanes)));
typedef uint16_t Shorts __attribute__((vector_size(2 * kLanes)));

template <class Vector>
SEMVID_INLINE Vector read(const void* source) {
  Vector vector;
  memcpy(&vector, source, sizeof vector);
  return vector;
}

SEMVID_INLINE void write(float* target, Floats vector) { memcpy(target, &vector, sizeof vector); }

SEMVID_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  for (int lane = 0; lane < kLanes; ++lane) c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
  return c;
#else
  return a * b + c;
#endif
}

SEMVID_INLINE float total(Floats vector) {
  typedef float Four __attribute__((vector_size(16)));
  Four parts[kLanes / 4];
  memcpy(parts, &vector, sizeof vector);
  for (int left = kLanes / 8; left; left /= 2)
    for (int part = 0; part < left; ++part) parts[part] += parts[part + left];
  return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

struct Float32 {
  static constexpr int kBytes = 4;
  static SEMVID_INLINE Floats load(const char* chunk, int half) {
    return read<Floats>(chunk + half * sizeof(Floats));
  }
};

// The halves are the even and the odd elements, which takes one operation each and no shuffle.
struct BFloat16 {
  static constexpr int kBytes = 2;
  static SEMVID_INLINE Floats load(const char* chunk, int half) {
    const Words pairs = read<Words>(chunk);
    return Floats(half ? pairs & 0xffff0000u : pairs << 16);
  }
};

struct Float16 {
  static constexpr int kBytes = 2;
  static SEMVID_INLINE Floats load(const char* chunk, int half) {
    const Shorts halves = read<Shorts>(chunk + half * sizeof(Shorts));
#if defined(__AVX512F__)
    return _mm512_maskz_cvtph_ps(0xffff, __m256i(halves));
#elif defined(__AVX2__)
    return _mm256_cvtph_ps(__m128i(halves));
#else
    const Words bits = __builtin_convertvector(halves, Words);
    const Words exponent = bits & 0x7c00u, tiny = Words(exponent == 0u);
    // Move the exponent's bias; a subnormal borrows a leading one, which is then subtracted.
    Words magnitude = ((bits & 0x7fffu) << 13) + (112u << 23) + (tiny & 1u << 23);
    magnitude = Words(Floats(magnitude) - Floats(tiny & 113u << 23));
    return Floats(magnitude | (Words(exponent == 0x7c00u) & 0x7f800000u) | (bits & 0x8000u) << 16);
#endif
  }
};

}  // namespace
