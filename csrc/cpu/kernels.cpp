// Compiled once for each instruction set, with SEMVID_KERNELS naming its entry in kernels.h.
#include "kernels.h"

#include "simd.h"

#define SEMVID_UNROLL _Pragma("GCC unroll 12")
#define SEMVID_STEP(chunks, offset) \
  [&](const char* const* chunks, int64_t offset) __attribute__((always_inline))

namespace semvid::cpu {
namespace {

// The product tile: its sums, one row of wide vectors and one token vector fill the registers.
constexpr int kTileRows = kRegisters == 32 ? 6 : 4;
constexpr int kTileColumns = kRegisters == 32 ? 4 : 3;
constexpr int kCompareRows = kRegisters == 32 ? 6 : 3;
constexpr int kLine = 64;

constexpr int least(int a, int b) { return a < b ? a : b; }

// Calls step(chunks, offset) along `Rows` tokens, with a zero-padded copy of any ragged end.
template <class Type, int Rows, class Step>
SEMVID_INLINE void sweep(const Token* tokens, int64_t width, Step step) {
  const char* starts[Rows];
  const char* chunks[Rows];
  SEMVID_UNROLL for (int row = 0; row < Rows; ++row) starts[row] = (const char*)tokens[row];
  int64_t offset = 0;
  for (; offset + kChunk <= width; offset += kChunk) {
    SEMVID_UNROLL for (int row = 0; row < Rows; ++row)
      chunks[row] = starts[row] + offset * Type::kBytes;
    step(chunks, offset);
  }
  if (offset == width) return;
  char ends[Rows][kChunk * Type::kBytes] = {};
  SEMVID_UNROLL for (int row = 0; row < Rows; ++row) {
    const char* end = starts[row] + offset * Type::kBytes;
    // Not memcpy: a call would push the caller's sums out of their registers.
    for (int byte = 0; byte < (width - offset) * Type::kBytes; ++byte)
      ((volatile char*)ends[row])[byte] = end[byte];
    chunks[row] = ends[row];
  }
  step(chunks, offset);
}

// Calls work.operator()<n>() for a run-time n in [1, Most].
template <int Most, class Work>
SEMVID_INLINE void with_constant(int n, Work work) {
  if constexpr (Most > 1)
    if (n < Most) return with_constant<Most - 1>(n, work);
  work.template operator()<Most>();
}

template <class Type>
void widen(Token token, int64_t width, float* wide) {
  sweep<Type, 1>(&token, width, SEMVID_STEP(chunks, offset) {
    for (int half = 0; half < 2; ++half)
      write(wide + offset + half * kLanes, Type::load(chunks[0], half));
  });
}

// Products of tokens[0] with each of the rest, or of each token with itself.
template <class Type, int Count, bool Self>
void pair_tile(const Token* tokens, int64_t width, float* out) {
  Floats sums[Count][2] = {};
  sweep<Type, Count + !Self>(tokens, width, SEMVID_STEP(chunks, ) {
    SEMVID_UNROLL for (int half = 0; half < 2; ++half)
      SEMVID_UNROLL for (int i = 0; i < Count; ++i) {
        const Floats other = Type::load(chunks[i + !Self], half);
        const Floats own = Self ? other : Type::load(chunks[0], half);
        sums[i][half] = multiply_add(own, other, sums[i][half]);
      }
  });
  SEMVID_UNROLL for (int i = 0; i < Count; ++i) out[i] = total(sums[i][0] + sums[i][1]);
}

template <class Type>
void squares(const Token* tokens, int count, int64_t width, float* out) {
  for (int first = 0; first < count; first += kPairGroup)
    with_constant<kPairGroup>(count - first, [&]<int Count>() {
      pair_tile<Type, Count, true>(tokens + first, width, out + first);
    });
}

template <class Type>
void pairs(Token token, const Token* others, int count, int64_t width, float* out) {
  Token all[1 + kPairGroup] = {token};
  for (int i = 0; i < count; ++i) all[1 + i] = others[i];
  with_constant<kPairGroup>(count,
                            [&]<int Count>() { pair_tile<Type, Count, false>(all, width, out); });
}

constexpr int kFetchRows = 2;  // tokens that one product tile fetches ahead

template <class Type, int Columns>
void product_tile(const Token* tokens, int rows, const float* wide, int64_t width, float* out,
                  int64_t out_stride, const Token* ahead) {
  const int64_t wide_stride = wide_width(width);
  const char* fetch[kFetchRows] = {(const char*)ahead[0], (const char*)ahead[1]};
  Floats sums[kTileRows][Columns] = {};
  sweep<Type, kTileRows>(tokens, width, SEMVID_STEP(chunks, offset) {
    SEMVID_UNROLL for (int row = 0; row < kFetchRows; ++row)
      SEMVID_UNROLL for (int line = 0; line < kChunk * Type::kBytes; line += kLine)
        __builtin_prefetch(fetch[row] + offset * Type::kBytes + line, 0, 2);
    SEMVID_UNROLL for (int half = 0; half < 2; ++half) {
      Floats vectors[Columns];
      SEMVID_UNROLL for (int column = 0; column < Columns; ++column)
        vectors[column] = read<Floats>(wide + column * wide_stride + offset + half * kLanes);
      SEMVID_UNROLL for (int row = 0; row < kTileRows; ++row) {
        const Floats token = Type::load(chunks[row], half);
        SEMVID_UNROLL for (int column = 0; column < Columns; ++column)
          sums[row][column] = multiply_add(token, vectors[column], sums[row][column]);
      }
      asm volatile("" ::: "memory");  // load the chunks again rather than spill them
    }
  });
  SEMVID_UNROLL for (int row = 0; row < kTileRows; ++row)
    SEMVID_UNROLL for (int column = 0; column < Columns; ++column)
      if (row < rows) out[column * out_stride + row] = total(sums[row][column]);
}

template <class Type>
void products(const Token* tokens, int count, const float* wide, int wide_count, int64_t width,
              float* out, int64_t out_stride, const Token* ahead) {
  int fetched = ahead ? 0 : count;
  for (int column = 0; column < wide_count; column += kTileColumns)
    for (int first = 0; first < count; first += kTileRows) {
      Token rows[kTileRows], fetch[kFetchRows];
      for (int row = 0; row < kTileRows; ++row) rows[row] = tokens[least(first + row, count - 1)];
      for (Token& token : fetch) token = fetched < count ? ahead[fetched++] : rows[0];
      with_constant<kTileColumns>(wide_count - column, [&]<int Columns>() {
        product_tile<Type, Columns>(rows, count - first, wide + column * wide_width(width), width,
                                    out + column * out_stride + first, out_stride, fetch);
      });
    }
}

template <class Type, int Rows>
void compare_tile(const Token* tokens, const Token* previous, const float* scales,
                  const float* previous_mean, int64_t width, float* gaps, float* projections,
                  float* sum) {
  Token both[2 * Rows];
  Floats minus_scales[Rows], gap_sums[Rows] = {}, projection_sums[Rows] = {};
  SEMVID_UNROLL for (int row = 0; row < Rows; ++row) {
    both[row] = tokens[row];
    both[Rows + row] = previous[row];
    minus_scales[row] = Floats{} - scales[row];
  }
  sweep<Type, 2 * Rows>(both, width, SEMVID_STEP(chunks, offset) {
    SEMVID_UNROLL for (int half = 0; half < 2; ++half) {
      const Floats mean = read<Floats>(previous_mean + offset + half * kLanes);
      Floats running = read<Floats>(sum + offset + half * kLanes);
      SEMVID_UNROLL for (int row = 0; row < Rows; ++row) {
        const Floats now = Type::load(chunks[row], half);
        const Floats before = Type::load(chunks[Rows + row], half);
        const Floats gap = multiply_add(before, minus_scales[row], now);
        gap_sums[row] = multiply_add(gap, gap, gap_sums[row]);
        projection_sums[row] = multiply_add(before, mean, projection_sums[row]);
        running += now;
      }
      write(sum + offset + half * kLanes, running);
    }
  });
  SEMVID_UNROLL for (int row = 0; row < Rows; ++row) {
    gaps[row] = total(gap_sums[row]);
    projections[row] = total(projection_sums[row]);
  }
}

template <class Type>
void compare(const Token* tokens, const Token* previous, const float* scales, int count,
             const float* previous_mean, int64_t width, float* gaps, float* projections,
             float* sum) {
  for (int first = 0; first < count; first += kCompareRows)
    with_constant<kCompareRows>(count - first, [&]<int Rows>() {
      compare_tile<Type, Rows>(tokens + first, previous + first, scales + first, previous_mean,
                               width, gaps + first, projections + first, sum);
    });
}

template <class Type>
constexpr Kernels kKernels = {kLanes,         widen<Type>, squares<Type>,
                              products<Type>, pairs<Type>, compare<Type>};

}  // namespace

const Kernels* SEMVID_KERNELS() {
  static constexpr Kernels tables[] = {kKernels<Float32>, kKernels<Float16>, kKernels<BFloat16>};
  return tables;
}

}  // namespace semvid::cpu
