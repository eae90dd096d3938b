// Products of a matrix and a few vectors. Memory bandwidth bounds them, so the
// matrix is read once, in place, and f16 and bf16 are widened in registers.
// The accumulators have a dtype of VisitAccumulatorDtype.

#ifndef TENSORD_CORE_KERNELS_MATMUL_GEMV_H_
#define TENSORD_CORE_KERNELS_MATMUL_GEMV_H_

#include <cstdint>

#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

// With more vectors than this, arithmetic is the bound and packing wins.
inline constexpr int64_t kMaxGemvVectors = 4;

// Rows that are read side by side. Rows far apart make long streams, which the
// hardware prefetches best.
inline constexpr int kGemvStreams = 6;

// For a b of few columns: a dot product of each with each row of a.
absl::Status DotRows(const Context& context, const Gemm& gemm);

// For an a of few rows: for each, a weighted sum of the rows of b.
absl::Status CombineRows(const Context& context, const Gemm& gemm);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_GEMV_H_
