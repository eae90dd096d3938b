// Brings a small block of a matrix into the dtype of the accumulators, so
// that no operand of a product is ever converted whole.

#ifndef TENSORD_CORE_KERNELS_MATMUL_STAGE_H_
#define TENSORD_CORE_KERNELS_MATMUL_STAGE_H_

#include <cstddef>
#include <cstdint>

#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

// Like VisitDtype, for the dtypes that SIMD products accumulate in. Signed
// integers wrap to the same bits as unsigned ones.
template <typename Visit>
decltype(auto) VisitAccumulatorDtype(Dtype dtype, Visit&& visit) {
  // clang-format off
  switch (dtype) {
    case Dtype::kU32: return visit.template operator()<uint32_t>();
    case Dtype::kU64: return visit.template operator()<uint64_t>();
    case Dtype::kF32: return visit.template operator()<float>();
    default:          return visit.template operator()<double>();
  }
  // clang-format on
}

// A row-major copy of the real matrix `from` at `scratch`, in one of those
// dtypes. Floats are not converted to integers.
Matrix StageCopy(const Matrix& from, Dtype dtype, std::byte* scratch);

// `from` if it has that dtype and dense rows, else a StageCopy.
inline Matrix Stage(const Matrix& from, Dtype dtype, std::byte* scratch) {
  if (from.dtype == dtype && from.dense_rows()) return from;
  return StageCopy(from, dtype, scratch);
}

// A row-major copy of `from` at `scratch`, in its own dtype. It is quick even
// if `from` lies in columns.
Matrix Gather(const Matrix& from, std::byte* scratch);

// Writes or adds to `to`, of u32, the integers in `sums`, of u32 or f32. Both
// have dense rows.
void AddIntegers(const Matrix& sums, const Matrix& to, bool accumulate);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_STAGE_H_
