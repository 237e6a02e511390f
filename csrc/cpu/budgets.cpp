// Tokens per frame, in float64. backends/reference/budgets.py is the readable twin.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "steps.h"

namespace semvid::cpu {
namespace {

using Counts = std::vector<int64_t>;
using Weights = std::vector<double>;

int64_t sum(const Counts& counts) { return std::reduce(counts.begin(), counts.end()); }

Counts fill(Weights weights, int64_t total, const Counts& room) {
  Counts given(room.size());
  total = std::min(total, sum(room));
  while (const int64_t left = total - sum(given)) {
    for (size_t i = 0; i < room.size(); ++i)
      if (given[i] == room[i]) weights[i] = -1;
    const Counts shares = share(weights, left);
    for (size_t i = 0; i < room.size(); ++i) given[i] = std::min(room[i], given[i] + shares[i]);
  }
  return given;
}

void boost_ends(const Weights& relevance, int64_t patches, int64_t context, Counts& budgets) {
  const int64_t frames = budgets.size();
  const int64_t peak = std::max_element(relevance.begin(), relevance.end()) - relevance.begin();
  Counts want(frames), spare(frames);
  for (int64_t t = 0; t < frames; ++t) {
    if (t == 0 || t == frames - 1 || t == peak)
      want[t] = std::min<int64_t>(kEndBoost, patches - budgets[t]);
    else
      spare[t] = budgets[t] - context;
  }
  const int64_t moved = std::min(sum(want), sum(spare));
  const Counts gained = fill(Weights(want.begin(), want.end()), moved, want);
  const Counts lost = fill(Weights(spare.begin(), spare.end()), moved, spare);
  for (int64_t t = 0; t < frames; ++t) budgets[t] += gained[t] - lost[t];
}

}  // namespace

Counts share(Weights weights, int64_t total) {
  std::vector<int32_t> among;
  double weight_sum = 0;
  for (size_t i = 0; i < weights.size(); ++i)
    if (weights[i] >= 0) among.push_back(i), weight_sum += weights[i];
  const bool equal = weight_sum < kMinWeight;
  if (equal) weight_sum = among.size();

  Counts shares(weights.size());
  Weights& remainders = weights;
  for (const int32_t i : among) {
    const double scaled = total * (equal ? 1 : weights[i]);
    shares[i] = scaled / weight_sum;
    remainders[i] = std::max(scaled - shares[i] * weight_sum, 0.0);
  }
  const auto cut = among.begin() + std::clamp<int64_t>(total - sum(shares), 0, among.size());
  std::nth_element(among.begin(), cut, among.end(), [&](int32_t a, int32_t b) {
    return remainders[a] > remainders[b] || (remainders[a] == remainders[b] && a < b);
  });
  std::for_each(among.begin(), cut, [&](int32_t i) { ++shares[i]; });
  return shares;
}

void allocate(const double* raw_relevance, const double* change, int64_t frames, int64_t patches,
              const Plan& plan, int64_t* out, int64_t* starts) {
  Weights relevance(raw_relevance, raw_relevance + frames), weights(frames);
  for (int64_t t = 0; t < frames; ++t) {
    if (plan.smoothing && frames >= 3)
      relevance[t] = (raw_relevance[std::max<int64_t>(t - 1, 0)] + raw_relevance[t] +
                      raw_relevance[std::min(t + 1, frames - 1)]) / 3;
    const double evidence = plan.released ? std::max(relevance[t], 0.0) : relevance[t];
    weights[t] = std::fmax(plan.alpha * evidence + (1 - plan.alpha) * change[t], 0.0);
  }

  Counts budgets = share(weights, plan.total - frames * plan.context), room(frames);
  for (int64_t t = 0; t < frames; ++t) {
    budgets[t] = std::min(patches, plan.context + budgets[t]);
    room[t] = patches - budgets[t];
    weights[t] *= room[t];
  }
  const Counts overflow = fill(std::move(weights), plan.total - sum(budgets), room);
  for (int64_t t = 0; t < frames; ++t) budgets[t] += overflow[t];

  if (plan.end_boost && frames > 1) boost_ends(relevance, patches, plan.context, budgets);
  std::copy(budgets.begin(), budgets.end(), out);
  std::exclusive_scan(budgets.begin(), budgets.end(), starts, int64_t{0});
}

}  // namespace semvid::cpu
