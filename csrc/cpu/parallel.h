// OpenMP rather than own threads: the process then has one pool, torch's, and nothing competes.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>

namespace semvid::cpu {

// All threads or one: a team of another size would end threads that torch then starts again.
inline int threads_for(int64_t operations, int available) {
  return operations < (1 << 17) ? 1 : available;
}

// Each thread calls make_worker() once, then worker(item) for the items that it claims.
template <class MakeWorker>
void parallel_for(int64_t count, int threads, MakeWorker make_worker) {
  std::atomic<int64_t> next = 0;
  std::exception_ptr failure;
#pragma omp parallel num_threads(threads) if (count > 1)
  try {
    if (int64_t item = next++; item < count) {
      auto worker = make_worker();
      for (; item < count; item = next++) worker(item);
    }
  } catch (...) {
#pragma omp critical
    failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace semvid::cpu
