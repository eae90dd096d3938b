// The instruction set that SIMD kernels dispatch to.

#ifndef TENSORD_CORE_KERNELS_SIMD_TARGET_H_
#define TENSORD_CORE_KERNELS_SIMD_TARGET_H_

#include <string_view>

namespace tensord {

// Such as "AVX2".
std::string_view InstructionSet();

}  // namespace tensord

#endif  // TENSORD_CORE_KERNELS_SIMD_TARGET_H_
