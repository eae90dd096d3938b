// The general matrix product: any strides, and any real dtypes, converted a
// block at a time. The accumulators have a dtype of VisitAccumulatorDtype.
//
// Only b is packed, a block at a time, so a is read once and in place however
// tall it is. Orient the product to suit.

#ifndef TENSORD_CORE_KERNELS_MATMUL_BLOCKED_GEMM_H_
#define TENSORD_CORE_KERNELS_MATMUL_BLOCKED_GEMM_H_

#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

absl::Status BlockedGemm(const Context& context, const Gemm& gemm);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_BLOCKED_GEMM_H_
