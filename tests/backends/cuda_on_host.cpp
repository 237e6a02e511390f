// Runs the CUDA top-k's own source on the host, one thread after another.
#include <algorithm>
#include <numeric>
#include <random>

#include "cuda/top_k_block.h"

namespace {

// A new order between each pair of barriers, so that a missing barrier shows.
struct HostBlock {
  template <class Work>
  static void each_thread(Work work) {
    static std::mt19937 random(0);
    int threads[semvid::kThreads];
    std::iota(std::begin(threads), std::end(threads), 0);
    std::shuffle(std::begin(threads), std::end(threads), random);
    for (const int thread : threads) work(thread);
  }
  static void add(uint32_t* counter, uint32_t amount) { *counter += amount; }
};

}  // namespace

extern "C" void top_k(const semvid::TopK* job) {
  semvid::TopKShared shared;
  for (int64_t frame = 0; frame < job->frames; ++frame) {
    memset(&shared, 0xa5, sizeof shared);  // shared memory starts with anything in it
    semvid::top_k_block<HostBlock>(*job, frame, shared);
  }
}
