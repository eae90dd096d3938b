// Products with a b as small as 3 x 3 or 4 x 4, in batches or with many rows.
// They would leave most of a SIMD kernel's lanes empty.

#ifndef TENSORD_CORE_KERNELS_MATMUL_TINY_GEMM_H_
#define TENSORD_CORE_KERNELS_MATMUL_TINY_GEMM_H_

#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

// Whether b is that small, and all in one real dtype.
bool IsTiny(const Product& product);

// For tiny products in a dtype of VisitAccumulatorDtype.
absl::Status TinyGemm(const Context& context, const Gemm& gemm);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_TINY_GEMM_H_
