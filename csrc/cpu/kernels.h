// The vectorised loops over a token's width, one table for each instruction set and input type.
//
// A "wide" vector is float32, zero-padded to `wide_width`, with its elements in the order that the
// table's loads give. Equal inputs give equal bits wherever they stand in a call, so ties are exact.
#pragma once

#include "../interface.h"

namespace semvid::cpu {

using Token = const void*;

constexpr int kTokenGroup = 12;  // a multiple of every tile's height
constexpr int kPairGroup = 4;

// A whole number of the largest loads, plus a line so that vectors fall in different cache sets.
constexpr int64_t wide_width(int64_t width) { return (width + 31) / 32 * 32 + 32; }

struct Kernels {
  int lanes;  // floats in a vector register

  void (*widen)(Token token, int64_t width, float* wide);

  // out[i] = tokens[i] . tokens[i]
  void (*squares)(const Token* tokens, int count, int64_t width, float* out);

  // out[v * out_stride + i] = tokens[i] . wide[v], while fetching `count` tokens from `ahead`.
  void (*products)(const Token* tokens, int count, const float* wide, int wide_count, int64_t width,
                   float* out, int64_t out_stride, const Token* ahead);

  // out[i] = token . others[i], for at most kPairGroup others.
  void (*pairs)(Token token, const Token* others, int count, int64_t width, float* out);

  // gaps[i] = |tokens[i] - scales[i] previous[i]|^2; projections[i] = previous[i] . previous_mean;
  // sum += tokens[i].
  void (*compare)(const Token* tokens, const Token* previous, const float* scales, int count,
                  const float* previous_mean, int64_t width, float* gaps, float* projections,
                  float* sum);
};

// Each returns its tables, indexed by Dtype.
const Kernels* portable_kernels();
const Kernels* avx2_kernels();
const Kernels* avx512_kernels();

}  // namespace semvid::cpu
