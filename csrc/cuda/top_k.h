#pragma once

#include "../interface.h"

namespace semvid::cuda {

// Both return null, or the CUDA runtime's message.
const char* top_k(const TopK& job, int device, void* stream);
const char* probe(int device);  // whether this build's code loads on the device

}  // namespace semvid::cuda
