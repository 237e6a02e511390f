// The steps of the CPU back end. interface.py's Backend says what each does.
#pragma once

#include <string>
#include <vector>

#include "kernels.h"

namespace semvid::cpu {

struct Machine {
  const Kernels* tables;
  int threads;

  const Kernels& kernels(Dtype dtype) const { return tables[int(dtype)]; }
};

std::vector<std::string> instruction_sets();  // those that this CPU runs, fastest first
const Kernels* kernels_of(const std::string& instruction_set);

void scan(const Tokens& video, const Tokens& query, const Plan& plan, const Scores& scores,
          const Machine& machine);

void allocate(const double* relevance, const double* change, int64_t frames, int64_t patches,
              const Plan& plan, int64_t* budgets, int64_t* starts);

void pick(const Tokens& video, const Scores& scores, const int64_t* budgets, const Plan& plan,
          uint8_t* roles, float* motion_scores, int64_t* motion_counts, const Machine& machine);

void top_k(const TopK& job, int threads);

// Splits `total` by largest remainder among the entries with a weight of 0 or more.
std::vector<int64_t> share(std::vector<double> weights, int64_t total);

}  // namespace semvid::cpu
