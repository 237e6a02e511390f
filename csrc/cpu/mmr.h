// Maximal marginal relevance, evaluated lazily.
//
// A token's score only falls as picks are added, so a stale score is an upper bound: only the
// token on top of the heap need be compared with the picks that it has not met. A run's first
// pick changes nearly every score, so its similarities are computed as a whole row.
#pragma once

#include <span>

#include "frame.h"
#include "wide.h"

namespace semvid::cpu {

struct Run {
  const float* relevance;  // [P]
  int picks;
};

class Mmr {
 public:
  Mmr(const Kernels& kernels, const Tokens& video, const Plan& plan)
      : kernels_(kernels),
        width_(video.width),
        lambda_(plan.mmr_lambda),
        penalty_(1 - plan.mmr_lambda),
        released_(plan.released),
        wide_(kRowBatch, video.width),
        rows_(kRowBatch * video.patches),
        redundancy_(video.patches),
        met_(video.patches),
        tokens_(video.patches) {}

  void pick(const Frame& frame, std::span<const Run> runs) {
    row_owners_.clear();
    for (size_t run = 0; run < runs.size(); ++run) {
      const int first = frame.take(first_pick(frame, runs[run]), kObject);
      if (first >= 0 && runs[run].picks > 1)
        continue_run(frame, runs[run], first, row_of(frame, first, runs.subspan(run + 1)));
    }
  }

 private:
  static constexpr size_t kRowBatch = 4;  // rows that share one read of the frame

  int first_pick(const Frame& frame, const Run& run) {
    if (released_) return frame.best_free(run.relevance);
    scale(run.relevance, lambda_, frame.patches, redundancy_.data());
    return frame.best_free(redundancy_.data());
  }

  // Raw products of `pick` with the frame. Guesses the first picks of later runs, to batch theirs.
  const float* row_of(const Frame& frame, int pick, std::span<const Run> later) {
    const size_t known = std::ranges::find(row_owners_, pick) - row_owners_.begin();
    if (known < row_owners_.size()) return &rows_[known * frame.patches];

    row_owners_ = {pick};
    for (const Run& run : later) {
      if (run.picks < 2 || row_owners_.size() == kRowBatch) break;
      const int guess = frame.take(frame.best_free(run.relevance), kObject);
      if (guess >= 0) row_owners_.push_back(guess);
    }
    for (size_t row = 0; row < row_owners_.size(); ++row) {
      if (row) frame.take(row_owners_[row], kDropped);
      kernels_.widen(frame.token(row_owners_[row]), width_, wide_[row]);
    }
    for (int patch = 0; patch < frame.patches; ++patch) tokens_[patch] = frame.token(patch);
    kernels_.products(tokens_.data(), frame.patches, wide_[0], row_owners_.size(), width_,
                      rows_.data(), frame.patches, nullptr);
    return rows_.data();
  }

  void continue_run(const Frame& frame, const Run& run, int first, const float* first_row) {
    const auto cosine = [&](float product, int a, int b) {
      return product / (floored(frame.norms[a]) * floored(frame.norms[b]));
    };
    const auto rank = [&](int patch) {
      const float score = lambda_ * run.relevance[patch] - penalty_ * redundancy_[patch];
      return rank_of(frame.finite(patch) ? score : kLast, patch);
    };

    heap_.clear();
    for (int patch = 0; patch < frame.patches; ++patch) {
      if (!frame.free(patch)) continue;
      const float similarity = cosine(first_row[patch], patch, first);
      redundancy_[patch] = released_ ? similarity : std::max(similarity, 0.0f);
      met_[patch] = 1;
      heap_.push_back(rank(patch));
    }
    std::ranges::make_heap(heap_, std::greater());

    picks_ = {first};
    while (int(picks_.size()) < run.picks && !heap_.empty()) {
      const int patch = patch_of(heap_.front());
      const int* unmet = picks_.data() + met_[patch];
      const int count = std::min<int>(kPairGroup, picks_.size() - met_[patch]);
      if (count == 0 || penalty_ == 0 || !frame.finite(patch)) {
        picks_.push_back(frame.take(patch, kObject));
        std::ranges::pop_heap(heap_, std::greater());
        heap_.pop_back();
        continue;
      }
      Token others[kPairGroup];
      float products[kPairGroup];
      for (int i = 0; i < count; ++i) others[i] = frame.token(unmet[i]);
      kernels_.pairs(frame.token(patch), others, count, width_, products);
      for (int i = 0; i < count; ++i)
        redundancy_[patch] = std::max(redundancy_[patch], cosine(products[i], patch, unmet[i]));
      met_[patch] += count;
      replace_top(rank(patch));
    }
  }

  // One walk down the heap, where pop_heap and push_heap take two.
  void replace_top(uint64_t rank) {
    size_t place = 0;
    for (size_t child = 1; child < heap_.size(); place = child, child = 2 * child + 1) {
      child += child + 1 < heap_.size() && heap_[child + 1] < heap_[child];
      if (rank < heap_[child]) break;
      heap_[place] = heap_[child];
    }
    heap_[place] = rank;
  }

  const Kernels& kernels_;
  const int64_t width_;
  const float lambda_, penalty_;
  const bool released_;
  WideVectors wide_;
  std::vector<float> rows_, redundancy_;
  std::vector<int> met_, picks_, row_owners_;
  std::vector<Token> tokens_;
  std::vector<uint64_t> heap_;
};

}  // namespace semvid::cpu
