// Context and object tokens, and the motion scores. Twin of backends/reference/picking.py.
#include "mmr.h"
#include "parallel.h"
#include "steps.h"

namespace semvid::cpu {
namespace {

// Takes at most `most` corner tokens, and returns how many.
int take_corners(const Frame& frame, const float* best, int most, int columns) {
  if (most == 0 || *std::max_element(best, best + frame.patches) < 0) return 0;
  std::vector<uint64_t> pool;
  for (int patch = 0; patch < frame.patches; ++patch)
    if (frame.finite(patch)) pool.push_back(rank_of(best[patch], patch));
  if (pool.empty()) return 0;
  if (pool.size() > kCornerPool) {
    std::nth_element(pool.begin(), pool.begin() + kCornerPool, pool.end());
    pool.resize(kCornerPool);
  }

  const auto row = [&](uint64_t rank) { return patch_of(rank) / columns; };
  const auto column = [&](uint64_t rank) { return patch_of(rank) % columns; };
  const auto [top, bottom] = std::ranges::minmax(pool, {}, row);
  const auto [left, right] = std::ranges::minmax(pool, {}, column);
  std::vector<uint64_t> corners;
  for (const int y : {row(top), row(bottom)})
    for (const int x : {column(left), column(right)})
      corners.push_back(std::ranges::min(pool, {}, [&](uint64_t rank) {
        const int dy = row(rank) - y, dx = column(rank) - x;
        return std::pair(dy * dy + dx * dx, rank);
      }));

  std::ranges::sort(corners);
  int taken = 0;
  for (const uint64_t rank : corners)
    if (taken < most && frame.free(patch_of(rank))) frame.take(patch_of(rank), kObject), ++taken;
  return taken;
}

std::vector<Run> object_runs(const Frame& frame, const Scores& scores, int objects, bool released) {
  if (objects == 0) return {};
  if (!released) return {{scores.row(kRelevance, frame.index), objects}};

  const int rows = scores.query_state[0];
  std::vector<double> presence(rows);
  for (int row = 0; row < rows; ++row) {
    const float* cosines = scores.cosine_row(frame.index, row);
    presence[row] = std::max(0.0f, *std::max_element(cosines, cosines + frame.patches));
  }
  const std::vector<int64_t> picks = share(presence, objects);
  std::vector<uint64_t> order;
  for (int row = 0; row < rows; ++row)
    if (picks[row]) order.push_back(rank_of(presence[row], row));
  std::ranges::sort(order);
  std::vector<Run> runs;
  for (const uint64_t rank : order)
    runs.push_back({scores.cosine_row(frame.index, patch_of(rank)), int(picks[patch_of(rank)])});
  return runs;
}

void score_motion(const Frame& frame, const Scores& scores, const Plan& plan, float* out) {
  const float* movement = scores.row(kMovement, frame.index);
  const float* best = scores.row(kBest, frame.index);
  float most_movement = kMinNorm, most_best = kMinNorm;
  for (int patch = 0; patch < frame.patches; ++patch)
    if (frame.free(patch)) {
      most_movement = std::max(most_movement, movement[patch]);
      most_best = std::max(most_best, best[patch]);
    }
  const bool pooled = scores.query_state[1];
  const float beta = plan.beta, rest = 1 - plan.beta;
  for (int patch = 0; patch < frame.patches; ++patch) {
    const float moved = plan.released ? movement[patch] / most_movement : movement[patch];
    const float wanted = plan.released ? std::max(best[patch], 0.0f) / most_best : best[patch];
    const float score = pooled ? movement[patch] : rest * moved + beta * wanted;
    out[patch] = frame.finite(patch) ? score : kLast;
  }
}

}  // namespace

void pick(const Tokens& video, const Scores& scores, const int64_t* budgets, const Plan& plan,
          uint8_t* roles, float* motion_scores, int64_t* motion_counts, const Machine& machine) {
  const int patches = video.patches;
  const int threads = threads_for(video.frames * patches * video.width, machine.threads);
  parallel_for(video.frames, threads, [&] {
    return [&, mmr = Mmr(machine.kernels(video.dtype), video, plan)](int64_t item) mutable {
      const int64_t t = video.frames - 1 - item;  // the scan left the last frames in the cache
      const Frame frame{video, t, patches, scores.row(kNorm, t), roles + t * patches};
      const int budget = std::clamp<int64_t>(budgets[t], 0, patches);
      const int context = std::min<int64_t>(plan.context, budget), rest = budget - context;
      for (int i = 0; i < context; ++i)
        frame.take(frame.best_free(scores.row(i ? kNorm : kPrototype, t)), kContext);

      const double wanted = plan.object_ratio * (plan.released ? rest : budget);
      int objects = std::min<int>(std::nearbyint(wanted), rest);
      motion_counts[t] = rest - objects;
      if (plan.corner_columns)
        objects -= take_corners(frame, scores.row(kBest, t), objects, plan.corner_columns);
      mmr.pick(frame, object_runs(frame, scores, objects, plan.released));
      score_motion(frame, scores, plan, motion_scores + t * patches);
    };
  });
}

}  // namespace semvid::cpu
