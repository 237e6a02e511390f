// The batched top-k on the device: one block a frame.
#include <cuda_runtime.h>

#include "top_k.h"
#include "top_k_block.h"

namespace semvid::cuda {
namespace {

struct DeviceBlock {
  template <class Work>
  static SEMVID_HOST_DEVICE void each_thread(Work work) {
#ifdef __CUDA_ARCH__
    work(threadIdx.x);
    __syncthreads();
#endif
  }
  static SEMVID_HOST_DEVICE void add(uint32_t* counter, uint32_t amount) {
#ifdef __CUDA_ARCH__
    atomicAdd(counter, amount);
#endif
  }
};

__global__ void __launch_bounds__(kThreads) top_k_kernel(const TopK job) {
  __shared__ TopKShared shared;
  top_k_block<DeviceBlock>(job, blockIdx.x, shared);
}

const char* message(cudaError_t status) {
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

}  // namespace

const char* top_k(const TopK& job, int device, void* stream) {
  // This library has its own static runtime, which does not follow torch's.
  if (const char* failure = message(cudaSetDevice(device))) return failure;
  void* arguments[] = {const_cast<TopK*>(&job)};
  return message(cudaLaunchKernel(top_k_kernel, dim3(unsigned(job.frames)), dim3(kThreads),
                                  arguments, 0, static_cast<cudaStream_t>(stream)));
}

const char* probe(int device) {
  if (const char* failure = message(cudaSetDevice(device))) return failure;
  cudaFuncAttributes attributes;
  return message(cudaFuncGetAttributes(&attributes, top_k_kernel));
}

}  // namespace semvid::cuda
