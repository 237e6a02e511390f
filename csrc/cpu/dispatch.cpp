// The instruction set is chosen at run time, so that one build runs on any CPU of its family.
#include <stdexcept>

#include "steps.h"

namespace semvid::cpu {
namespace {

using Choice = std::pair<std::string, const Kernels*>;

const std::vector<Choice>& choices() {
  static const std::vector<Choice> found = [] {
    std::vector<Choice> sets;
#ifdef __x86_64__
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f")) sets.emplace_back("avx512", avx512_kernels());
    if (avx2) sets.emplace_back("avx2", avx2_kernels());  // F16C came before AVX2
#endif
    sets.emplace_back("portable", portable_kernels());
    return sets;
  }();
  return found;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto& [name, tables] : choices()) names.push_back(name);
  return names;
}

const Kernels* kernels_of(const std::string& instruction_set) {
  for (const auto& [name, tables] : choices())
    if (name == instruction_set) return tables;
  throw std::invalid_argument("this CPU does not run the instruction set " + instruction_set);
}

}  // namespace semvid::cpu
