// BLAS's gemm, in pieces that share the pool and can be cancelled.

#ifndef TENSORD_CORE_KERNELS_LINALG_MULTIPLY_ADD_H_
#define TENSORD_CORE_KERNELS_LINALG_MULTIPLY_ADD_H_

#include <cstdint>

#include "core/kernels/linalg/batch.h"
#include "core/kernels/linalg/openblas.h"
#include "core/runtime/context.h"

namespace tensord::kernels {

// A column-major matrix, to be read as `form` says.
template <typename T>
struct Factor {
  const T* At(int64_t row, int64_t column) const {
    return form == CblasNoTrans ? data + row + column * leading
                                : data + column + row * leading;
  }

  const T* data;
  int64_t leading;
  CBLAS_TRANSPOSE form = CblasNoTrans;
};

// A scalar as CBLAS takes it. The result must not outlive `value`.
template <typename T>
auto BlasScalar(const T& value) {
  if constexpr (kIsComplex<T>) {
    return &value;
  } else {
    return value;
  }
}

// c = alpha a b + beta c, where c is column-major and `m` by `n`, and a has `k`
// columns, at least one. T is one of LAPACK's four types. The result does not
// depend on the number of threads.
template <typename T>
absl::Status MultiplyAdd(const Context& context, int64_t m, int64_t n,
                         int64_t k, T alpha, Factor<T> a, Factor<T> b, T beta,
                         T* c, int64_t leading);

// The form in which a factor is its conjugate transpose.
template <typename T>
inline constexpr CBLAS_TRANSPOSE kAdjoint =
    kIsComplex<T> ? CblasConjTrans : CblasTrans;

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_MULTIPLY_ADD_H_
