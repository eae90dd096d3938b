// LU and Cholesky factors of one matrix, and solving with them.
//
// OpenBLAS's routines for these cannot be stopped, so they are given one block
// at a time, and the rest is matrix products, which share the pool. Matrices
// are column-major with `n` rows and no gaps. T is one of LAPACK's four types.

#ifndef TENSORD_CORE_KERNELS_LINALG_TRIANGULAR_H_
#define TENSORD_CORE_KERNELS_LINALG_TRIANGULAR_H_

#include <algorithm>
#include <cstdint>

#include "core/kernels/linalg/batch.h"
#include "core/kernels/linalg/multiply_add.h"
#include "core/kernels/linalg/openblas.h"

namespace tensord::kernels {
namespace triangular_internal {

inline constexpr int64_t kBlock = 256;

// Overwrites the `columns` of `b` with their quotients by a triangle of LU.
template <typename T>
void Substitute(CBLAS_UPLO triangle, int64_t order, int64_t columns,
                const T* lu, T* b, int64_t n) {
  const T one = 1;
  RoutineFor<T>(cblas_strsm, cblas_dtrsm, cblas_ctrsm, cblas_ztrsm)(
      CblasColMajor, CblasLeft, triangle, CblasNoTrans,
      triangle == CblasLower ? CblasUnit : CblasNonUnit, order, columns,
      BlasScalar(one), lu, n, b, n);
}

// Makes the exchanges of rows that pivots[begin] to pivots[end - 1] record.
template <typename T>
void ExchangeRows(T* a, int64_t n, int64_t columns, const int* pivots,
                  int64_t begin, int64_t end) {
  RoutineFor<T>(LAPACKE_slaswp_work, LAPACKE_dlaswp_work, LAPACKE_claswp_work,
                LAPACKE_zlaswp_work)(LAPACK_COL_MAJOR, columns, a, n, begin + 1,
                                     end, pivots, 1);
}

}  // namespace triangular_internal

// As getrf. A singular matrix leaves a 0 on the diagonal.
template <typename T>
absl::Status FactorLu(const Context& context, T* a, int64_t n, int* pivots) {
  namespace internal = triangular_internal;
  const auto getrf = RoutineFor<T>(LAPACKE_sgetrf_work, LAPACKE_dgetrf_work,
                                   LAPACKE_cgetrf_work, LAPACKE_zgetrf_work);
  for (int64_t j = 0; j < n; j += internal::kBlock) {
    const int64_t width = std::min(internal::kBlock, n - j);
    const int64_t next = j + width;
    T* const panel = a + j * n;
    getrf(LAPACK_COL_MAJOR, n - j, width, panel + j, n, pivots + j);
    if (width == n) break;
    for (int64_t i = j; i < next; ++i) pivots[i] += j;

    ABSL_RETURN_IF_ERROR(context.ParallelFor(
        {CeilDivide(n, internal::kBlock), width * width * width / 16},
        [&](int, int64_t begin, int64_t end) {
          for (int64_t block = begin; block < end; ++block) {
            const int64_t first = block * internal::kBlock;
            if (first == j) continue;
            const int64_t columns = std::min(internal::kBlock, n - first);
            internal::ExchangeRows(a + first * n, n, columns, pivots, j, next);
            if (first < j) continue;
            internal::Substitute(CblasLower, width, columns, panel + j,
                                 a + j + first * n, n);
          }
        }));
    if (next == n) break;
    T* const right = a + next * n;
    ABSL_RETURN_IF_ERROR(MultiplyAdd<T>(context, n - next, n - next, width, -1,
                                        {panel + next, n}, {right + j, n}, 1,
                                        right + next, n));
  }
  return absl::OkStatus();
}

// As getrs, for a few hundred `columns` of `b` at most.
template <typename T>
absl::Status SolveWithLu(const Context& context, const T* lu, int64_t n,
                         const int* pivots, T* b, int64_t columns) {
  namespace internal = triangular_internal;
  // Up to here it takes milliseconds.
  if (n * n * columns <= int64_t{1} << 27) {
    RoutineFor<T>(LAPACKE_sgetrs_work, LAPACKE_dgetrs_work, LAPACKE_cgetrs_work,
                  LAPACKE_zgetrs_work)(LAPACK_COL_MAJOR, 'N', n, columns, lu, n,
                                       pivots, b, n);
    return absl::OkStatus();
  }
  internal::ExchangeRows(b, n, columns, pivots, 0, n);
  for (int64_t j = 0; j < n; j += internal::kBlock) {
    const int64_t next = std::min(j + internal::kBlock, n);
    internal::Substitute(CblasLower, next - j, columns, lu + j * (n + 1), b + j,
                         n);
    if (next == n) break;
    ABSL_RETURN_IF_ERROR(MultiplyAdd<T>(context, n - next, columns, next - j,
                                        -1, {lu + next + j * n, n}, {b + j, n},
                                        1, b + next, n));
  }
  for (int64_t end = n; end > 0; end -= internal::kBlock) {
    const int64_t j = std::max<int64_t>(end - internal::kBlock, 0);
    internal::Substitute(CblasUpper, end - j, columns, lu + j * (n + 1), b + j,
                         n);
    if (j == 0) break;
    ABSL_RETURN_IF_ERROR(MultiplyAdd<T>(context, j, columns, end - j, -1,
                                        {lu + j * n, n}, {b + j, n}, 1, b, n));
  }
  return absl::OkStatus();
}

// As potrf for the lower triangle, but it leaves anything above the diagonal.
// Fails with NOT_POSITIVE_DEFINITE.
template <typename T>
absl::Status FactorCholesky(const Context& context, T* a, int64_t n) {
  constexpr int64_t kBlock = triangular_internal::kBlock;
  const auto potrf = RoutineFor<T>(LAPACKE_spotrf_work, LAPACKE_dpotrf_work,
                                   LAPACKE_cpotrf_work, LAPACKE_zpotrf_work);
  const auto trsm =
      RoutineFor<T>(cblas_strsm, cblas_dtrsm, cblas_ctrsm, cblas_ztrsm);
  const CBLAS_TRANSPOSE adjoint = kIsComplex<T> ? CblasConjTrans : CblasTrans;
  const T one = 1;
  for (int64_t j = 0; j < n; j += kBlock) {
    const int64_t width = std::min(kBlock, n - j);
    T* const corner = a + j * (n + 1);
    if (j > 0) {
      ABSL_RETURN_IF_ERROR(MultiplyAdd<T>(context, n - j, width, j, -1,
                                          {a + j, n}, {a + j, n, adjoint}, 1,
                                          corner, n));
    }
    if (potrf(LAPACK_COL_MAJOR, 'L', width, corner, n) != 0) {
      return Error(Reason::kNotPositiveDefinite,
                   "the matrix is not positive definite");
    }
    const int64_t below = n - j - width;
    ABSL_RETURN_IF_ERROR(context.ParallelFor(
        {CeilDivide(below, kBlock), kBlock * width * width / 16},
        [&](int, int64_t begin, int64_t end) {
          for (int64_t i = begin * kBlock; i < end * kBlock; i += kBlock) {
            trsm(CblasColMajor, CblasRight, CblasLower, adjoint, CblasNonUnit,
                 std::min(kBlock, below - i), width, BlasScalar(one), corner, n,
                 corner + width + i, n);
          }
        }));
  }
  return absl::OkStatus();
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_TRIANGULAR_H_
