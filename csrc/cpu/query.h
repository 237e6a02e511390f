// The query as unit vectors, laid out for products with the video.
#pragma once

#include "steps.h"
#include "wide.h"

namespace semvid::cpu {

struct UnitQuery {
  WideVectors vectors;
  int count;
  bool pooled;
};

inline UnitQuery unit_query(const Tokens& query, Dtype video_dtype, const Plan& plan,
                            const Machine& machine) {
  const Kernels& kernels = machine.kernels(query.dtype);
  const int64_t width = query.width;
  std::vector<Token> rows;
  for (int64_t row = 0; row < query.patches; ++row)
    if (norm_of(kernels, query.at(0, row), width) >= 0) rows.push_back(query.at(0, row));

  const bool pooled = plan.pool_above && int64_t(rows.size()) > plan.pool_above;
  const int count = pooled ? 1 : std::max<int>(rows.size(), 1);  // no finite row: one of zeros
  UnitQuery unit{WideVectors(count, width), count, pooled};
  WideVectors scratch(2, width);
  const int64_t stride = scratch.stride();

  // The two types may order a wide vector differently. Only bfloat16 shuffles: evens, then odds.
  const int lanes = kernels.lanes;
  const auto reorder = [&](const float* source, float* target, bool to_shuffled) {
    for (int64_t chunk = 0; chunk < stride; chunk += 2 * lanes)
      for (int i = 0; i < 2 * lanes; ++i) {
        const int shuffled = i / 2 + i % 2 * lanes;
        target[chunk + (to_shuffled ? shuffled : i)] = source[chunk + (to_shuffled ? i : shuffled)];
      }
  };
  const bool video_shuffled = video_dtype == Dtype::kBFloat16;
  const bool same_order = video_shuffled == (query.dtype == Dtype::kBFloat16);

  for (size_t row = 0; row < rows.size(); ++row) {
    kernels.widen(rows[row], width, scratch[0]);
    if (!same_order) reorder(scratch[0], scratch[1], video_shuffled);
    const float* wide = scratch[!same_order];
    float* target = unit.vectors[pooled ? 0 : row];
    const float weight = pooled ? 1.0f / rows.size() : 1.0f;
    for (int64_t i = 0; i < stride; ++i) target[i] += weight * wide[i];
  }
  for (int row = 0; row < count; ++row) {
    float* vector = unit.vectors[row];
    const float norm = norm_of(machine.kernels(Dtype::kFloat32), vector, stride);
    scale(vector, 1 / floored(norm), stride, vector);
  }
  return unit;
}

}  // namespace semvid::cpu
