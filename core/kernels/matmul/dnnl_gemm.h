// Matrix products by oneDNN, of operands that are read where they lie: batches
// of small matrices, and products that would not repay packing.

#ifndef TENSORD_CORE_KERNELS_MATMUL_DNNL_GEMM_H_
#define TENSORD_CORE_KERNELS_MATMUL_DNNL_GEMM_H_

#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

// Returns false, with c undefined, if oneDNN has no fast code for these dtypes
// and strides, or they are too small for it. c is row-major f32. Two operands
// of bf16 must not be such that MayUnderflow.
absl::StatusOr<bool> DnnlGemm(const Context& context, const Gemm& gemm);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_DNNL_GEMM_H_
