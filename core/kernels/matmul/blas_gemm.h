// Matrix products by OpenBLAS, a tile per thread.

#ifndef TENSORD_CORE_KERNELS_MATMUL_BLAS_GEMM_H_
#define TENSORD_CORE_KERNELS_MATMUL_BLAS_GEMM_H_

#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

// Whether BLAS can read `matrix` in place, as it is or transposed.
bool BlasCanRead(const Matrix& matrix);

// All three matrices have one dtype: f32, f64, c64 or c128. BLAS can read each,
// and c is row-major.
absl::Status BlasGemm(const Context& context, const Gemm& gemm);

// The same in f32 or f64, in half the time, where b is the transpose of a.
absl::Status BlasSymmetric(const Context& context, const Gemm& gemm);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_BLAS_GEMM_H_
