// The general matrix product: any strides, and any real dtypes, converted a
// block at a time. The accumulators have a dtype of VisitAccumulatorDtype.
//
// Only b is packed, so a is read once and in place however tall it is. Orient
// the product to suit. A matrix times its own transpose takes about half the
// work, and gives the same bits.

#ifndef TENSORD_CORE_KERNELS_MATMUL_BLOCKED_GEMM_H_
#define TENSORD_CORE_KERNELS_MATMUL_BLOCKED_GEMM_H_

#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

// A product with no more rows or columns than this is thin: it uses each
// element of its large operand too few times to repay packing it.
inline constexpr int64_t kThin = 128;

// `b_buffer` holds b. If a is thin and the same b comes again, its packed form
// is attached there.
absl::Status BlockedGemm(const Context& context, const Gemm& gemm,
                         const Buffer& b_buffer);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_BLOCKED_GEMM_H_
