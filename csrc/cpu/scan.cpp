// One pass over the video. A few tokens at a time come from memory, and all the work on them is
// done from the cache. A frame's prototype scores wait for the next frame, which reads it anyway.
#include <numeric>

#include "parallel.h"
#include "query.h"

namespace semvid::cpu {
namespace {

constexpr int kRunsPerThread = 4;  // runs of frames; more even out slow threads, fewer reread less
constexpr int kLongQuery = 24;     // beyond it the query leaves the cache, so blocks grow
constexpr int kMaxBlock = 4 * kTokenGroup;

struct Job {
  const Tokens& video;
  const UnitQuery& query;
  const Plan& plan;
  const Scores& scores;
  const Kernels &kernels, &wide_kernels;
};

float distance(const Job& job, const float* a, const float* b, WideVectors& scratch) {
  const int64_t stride = scratch.stride();
  for (int64_t i = 0; i < stride; ++i) scratch[0][i] = a[i] - b[i];
  return norm_of(job.wide_kernels, scratch[0], stride);
}

// Scans a run of consecutive frames. Leaves the distance to the previous frame in kMovement.
class RunScanner {
 public:
  explicit RunScanner(const Job& job)
      : job_(job),
        patches_(job.video.patches),
        width_(job.video.width),
        block_(job.query.count > kLongQuery ? kMaxBlock : kTokenGroup),
        zero_(1, width_),
        means_(2, width_),
        unit_means_(2, width_),
        scratch_(1, width_),
        tokens_(patches_),
        previous_(patches_),
        previous_norms_(patches_),
        products_(job.query.count * block_) {}

  // Also gives the unit means of the first and last frames, for the change between runs.
  void scan(int64_t first, int64_t end, float* first_unit_mean, float* last_unit_mean) {
    read_norms(std::max<int64_t>(first - 1, 0), 0, patches_, previous_.data(),
               previous_norms_.data());
    for (int64_t frame = first; frame < end; ++frame) {
      std::fill_n(mean(frame), means_.stride(), 0.0f);
      for (int64_t start = 0; start < patches_; start += block_)
        scan_block(frame, start, std::min<int64_t>(block_, patches_ - start), frame > first);
      score_frame(frame, frame > first);
      if (frame == first) std::copy_n(unit_mean(frame), means_.stride(), first_unit_mean);
      tokens_.swap(previous_);
      std::copy_n(job_.scores.row(kNorm, frame), patches_, previous_norms_.data());
    }
    std::copy_n(unit_mean(end - 1), means_.stride(), last_unit_mean);

    float* prototypes = job_.scores.row(kPrototype, end - 1);
    job_.kernels.products(previous_.data(), patches_, mean(end - 1), 1, width_, prototypes, 0,
                          nullptr);
    for (int64_t patch = 0; patch < patches_; ++patch)
      prototypes[patch] /= floored(previous_norms_[patch]);
  }

 private:
  float* mean(int64_t frame) { return means_[frame & 1]; }
  float* unit_mean(int64_t frame) { return unit_means_[frame & 1]; }

  // A token that is not finite is swapped for zeros here, so no later loop need care.
  void read_norms(int64_t frame, int64_t start, int count, Token* tokens, float* norms) {
    for (int i = 0; i < count; ++i) tokens[i] = job_.video.at(frame, start + i);
    job_.kernels.squares(tokens, count, width_, norms);
    for (int i = 0; i < count; ++i) {
      norms[i] = norm_from_square(norms[i]);
      if (norms[i] < 0) tokens[i] = zero_[0];
    }
  }

  void scan_block(int64_t frame, int64_t start, int count, bool owns_previous) {
    const Scores& scores = job_.scores;
    Token* tokens = &tokens_[start];
    float* norms = scores.row(kNorm, frame) + start;
    const float* previous_norms = &previous_norms_[start];
    read_norms(frame, start, count, tokens, norms);

    // |a / A - b / B| = |a - (A / B) b| / A, which is exactly 0 on a still frame.
    float scales[kMaxBlock], gaps[kMaxBlock], projections[kMaxBlock];
    for (int i = 0; i < count; ++i)
      scales[i] = job_.plan.released ? 1 : floored(norms[i]) / floored(previous_norms[i]);
    job_.kernels.compare(tokens, &previous_[start], scales, count, mean(frame - 1), width_, gaps,
                         projections, mean(frame));
    for (int i = 0; i < count; ++i) {
      const float unit_length = job_.plan.released ? 1 : floored(norms[i]);
      scores.row(kMovement, frame)[start + i] = std::sqrt(gaps[i]) / unit_length;
      if (owns_previous)
        scores.row(kPrototype, frame - 1)[start + i] = projections[i] / floored(previous_norms[i]);
    }

    Token ahead[kMaxBlock];
    for (int64_t i = 0, next = frame, patch = start + count; i < count; ++i, ++patch) {
      if (patch == patches_) patch = 0, next = std::min(next + 1, job_.video.frames - 1);
      ahead[i] = job_.video.at(next, patch);
    }
    const int rows = job_.query.count;
    job_.kernels.products(tokens, count, job_.query.vectors[0], rows, width_, products_.data(),
                          block_, ahead);
    for (int i = 0; i < count; ++i) {
      const float inverse = 1 / floored(norms[i]);
      double sum = 0;
      float best = -INFINITY;
      for (int row = 0; row < rows; ++row) {
        const float cosine = products_[row * block_ + i] * inverse;
        sum += cosine;
        best = std::max(best, cosine);
        if (job_.plan.released) scores.cosine_row(frame, row)[start + i] = cosine;
      }
      scores.row(kRelevance, frame)[start + i] = sum / rows;
      scores.row(kBest, frame)[start + i] = best;
    }
  }

  void score_frame(int64_t frame, bool has_previous) {
    const int64_t stride = means_.stride(), frames = job_.video.frames;
    scale(mean(frame), 1.0f / patches_, stride, mean(frame));
    const float norm = norm_of(job_.wide_kernels, mean(frame), stride);
    scale(mean(frame), 1 / floored(norm), stride, unit_mean(frame));

    const int rows = job_.query.count;
    float* cosines = products_.data();
    for (int row = 0; row < rows; row += kPairGroup) {
      Token vectors[kPairGroup];
      const int count = std::min(kPairGroup, rows - row);
      for (int i = 0; i < count; ++i) vectors[i] = job_.query.vectors[row + i];
      job_.wide_kernels.pairs(unit_mean(frame), vectors, count, stride, cosines + row);
    }
    const int used = job_.plan.released ? std::min(rows, 2) : rows;
    if (used < rows) std::nth_element(cosines, cosines + 1, cosines + rows, std::greater());

    double* out = job_.scores.frames + frame;
    out[0] = std::accumulate(cosines, cosines + used, 0.0) / used;
    out[frames] = has_previous ? distance(job_, unit_mean(frame), unit_mean(frame - 1), scratch_) : 0;
    out[2 * frames] = norm;
  }

  const Job& job_;
  const int64_t patches_, width_;
  const int block_;
  WideVectors zero_, means_, unit_means_, scratch_;
  std::vector<Token> tokens_, previous_;
  std::vector<float> previous_norms_, products_;
};

// From the distance to the previous frame, to the mean over both neighbours.
void average_movement(const Scores& scores) {
  const int64_t frames = scores.frame_count, patches = scores.patches;
  if (frames == 1) return;
  std::copy_n(scores.row(kMovement, 1), patches, scores.row(kMovement, 0));
  float* steps = scores.row(kMovement, 0);
  for (int64_t i = patches; i < (frames - 1) * patches; ++i)
    steps[i] = (steps[i] + steps[i + patches]) / 2;
}

}  // namespace

void scan(const Tokens& video, const Tokens& query, const Plan& plan, const Scores& scores,
          const Machine& machine) {
  const UnitQuery unit = unit_query(query, video.dtype, plan, machine);
  scores.query_state[0] = unit.count;
  scores.query_state[1] = unit.pooled;
  const Job job{video, unit, plan, scores, machine.kernels(video.dtype),
                machine.kernels(Dtype::kFloat32)};

  const int64_t frames = video.frames;
  const int threads = threads_for(frames * video.patches * video.width, machine.threads);
  const int64_t per_thread = std::clamp<int64_t>(frames / threads / 16, 1, kRunsPerThread);
  const int64_t runs = threads == 1 ? 1 : std::min(frames, threads * per_thread);
  const auto start_of = [&](int64_t run) { return run * frames / runs; };
  WideVectors ends(2 * runs, video.width);
  parallel_for(runs, threads, [&] {
    return [&, scanner = RunScanner(job)](int64_t run) mutable {
      scanner.scan(start_of(run), start_of(run + 1), ends[2 * run], ends[2 * run + 1]);
    };
  });

  double* change = scores.frames + frames;
  WideVectors scratch(1, video.width);
  for (int64_t run = 1; run < runs; ++run)
    change[start_of(run)] = distance(job, ends[2 * run], ends[2 * run - 1], scratch);
  if (frames > 1) change[0] = change[1];
  average_movement(scores);
}

}  // namespace semvid::cpu
