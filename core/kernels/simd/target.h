// The instruction set that SIMD kernels dispatch to.

#ifndef TENSORD_CORE_KERNELS_SIMD_TARGET_H_
#define TENSORD_CORE_KERNELS_SIMD_TARGET_H_

#include <string_view>

namespace tensord::kernels {

// Such as "AVX2".
std::string_view InstructionSet();

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SIMD_TARGET_H_
