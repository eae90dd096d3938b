// BLAS's gemm, in pieces that share the pool and can be cancelled.

#ifndef TENSORD_CORE_KERNELS_LINALG_MULTIPLY_ADD_H_
#define TENSORD_CORE_KERNELS_LINALG_MULTIPLY_ADD_H_

#include <algorithm>
#include <cstdint>

#include "core/kernels/linalg/batch.h"
#include "core/kernels/linalg/openblas.h"
#include "core/kernels/matmul/gemm.h"
#include "core/runtime/context.h"
#include "core/runtime/rounding.h"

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
// columns. None of the three is 0. The result does not depend on the number of
// threads.
template <typename T>
absl::Status MultiplyAdd(const Context& context, int64_t m, int64_t n,
                         int64_t k, T alpha, Factor<T> a, Factor<T> b, T beta,
                         T* c, int64_t leading) {
  const auto gemm =
      RoutineFor<T>(cblas_sgemm, cblas_dgemm, cblas_cgemm, cblas_zgemm);
  // Each call packs its operands anew, and takes 10 ms or so.
  const int64_t height = EvenPiece(m, 1024, 16);
  const int64_t width = EvenPiece(n, 512, 16);
  const int64_t inner = EvenPiece(k, kIsComplex<T> ? 256 : 768);
  const int64_t down = CeilDivide(m, height);
  const Work work{down * CeilDivide(n, width), height * width / 8 * k};
  return context.ParallelFor(work, [&](int, int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t i = tile % down * height;
      const int64_t j = tile / down * width;
      for (int64_t p = 0; p < k; p += inner) {
        if (p > 0 && !context.CheckCancelled().ok()) return;
        const T kept = p == 0 ? beta : T{1};
        gemm(CblasColMajor, a.form, b.form, std::min(height, m - i),
             std::min(width, n - j), std::min(inner, k - p), BlasScalar(alpha),
             a.At(i, p), a.leading, b.At(p, j), b.leading, BlasScalar(kept),
             c + i + j * leading, leading);
      }
    }
  });
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_MULTIPLY_ADD_H_
