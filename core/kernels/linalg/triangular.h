// LU and Cholesky factors of one matrix, and solving with them.
//
// OpenBLAS's routines for these cannot be stopped, so they are given one block
// at a time, and the rest is matrix products, which share the pool. Matrices
// are column-major with `n` rows and no gaps. T is one of LAPACK's four types.

#ifndef TENSORD_CORE_KERNELS_LINALG_TRIANGULAR_H_
#define TENSORD_CORE_KERNELS_LINALG_TRIANGULAR_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <utility>

#include "core/kernels/linalg/batch.h"
#include "core/kernels/linalg/multiply_add.h"
#include "core/kernels/linalg/openblas.h"
#include "core/kernels/linalg/pieces.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace triangular_internal {

// trsm is far slower than gemm, so it gets no larger triangle than this.
inline constexpr int64_t kSmallTriangle = 32;

// Overwrites the `columns` of `b` with their quotients by a triangle of LU.
template <typename T>
absl::Status Substitute(const Context& context, CBLAS_UPLO triangle,
                        int64_t order, int64_t columns, const T* lu, T* b,
                        int64_t n) {
  const bool lower = triangle == CblasLower;
  if (order <= kSmallTriangle) {
    const T one = 1;
    RoutineFor<T>(cblas_strsm, cblas_dtrsm, cblas_ctrsm, cblas_ztrsm)(
        CblasColMajor, CblasLeft, triangle, CblasNoTrans,
        lower ? CblasUnit : CblasNonUnit, order, columns, BlasScalar(one), lu,
        n, b, n);
    return absl::OkStatus();
  }
  const int64_t half = RoundUp(order / 2, 8);
  Strip early{0, half};
  Strip late{half, order - half};
  if (!lower) std::swap(early, late);
  const auto solve = [&](Strip rows) {
    return Substitute(context, triangle, rows.count, columns,
                      lu + rows.first * (n + 1), b + rows.first, n);
  };
  ABSL_RETURN_IF_ERROR(solve(early));
  ABSL_RETURN_IF_ERROR(
      MultiplyAdd<T>(context, late.count, columns, early.count, -1,
                     {lu + late.first + early.first * n, n},
                     {b + early.first, n}, 1, b + late.first, n));
  return solve(late);
}

// Makes the exchanges of rows that pivots[begin] to pivots[end - 1] record. It
// is laswp, which is slow for not fetching the next column meanwhile.
template <typename T>
void ExchangeRows(T* a, int64_t n, int64_t columns, const int* pivots,
                  int64_t begin, int64_t end) {
  for (int64_t j = 0; j < columns; ++j, a += n) {
    const T* const next = j + 1 < columns ? a + n : a;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = pivots[i] - 1;
      __builtin_prefetch(next + row, 1);
      std::swap(a[i], a[row]);
    }
  }
}

}  // namespace triangular_internal

// How many right-hand sides SolveWithLu takes at once, of so many `columns`.
inline int64_t SolvedAtOnce(int64_t columns) {
  return columns <= 64 ? columns : PieceLength(columns, 192);
}

// As getrf. A singular matrix leaves a 0 on the diagonal.
template <typename T>
absl::Status FactorLu(const Context& context, T* a, int64_t n, int* pivots) {
  namespace internal = triangular_internal;
  const auto factor = [&](Strip panel) {
    const int64_t j = panel.first;
    RoutineFor<T>(LAPACKE_sgetrf_work, LAPACKE_dgetrf_work, LAPACKE_cgetrf_work,
                  LAPACKE_zgetrf_work)(LAPACK_COL_MAJOR, n - j, panel.count,
                                       a + j * (n + 1), n, pivots + j);
    for (int64_t i = j; i < panel.end(); ++i) pivots[i] += j;
    return absl::OkStatus();
  };
  const auto update = [&](Strip panel, Strip later) -> absl::Status {
    const T* const left = a + panel.first * n;
    T* const right = a + later.first * n;
    internal::ExchangeRows(right, n, later.count, pivots, panel.first,
                           panel.end());
    ABSL_RETURN_IF_ERROR(internal::Substitute(context, CblasLower, panel.count,
                                              later.count, left + panel.first,
                                              right + panel.first, n));
    return MultiplyAdd<T>(context, n - panel.end(), later.count, panel.count,
                          -1, {left + panel.end(), n}, {right + panel.first, n},
                          1, right + panel.end(), n);
  };
  const Panels panels{n, n, n};
  ABSL_RETURN_IF_ERROR(FactorByPanels(context, panels, factor, update));
  return ForEachStrip(context, n, panels.width, n, [&](Strip panel) {
    if (panel.end() < n) {
      internal::ExchangeRows(a + panel.first * n, n, panel.count, pivots,
                             panel.end(), n);
    }
    return absl::OkStatus();
  });
}

// As getrs.
template <typename T>
absl::Status SolveWithLu(const Context& context, const T* lu, int64_t n,
                         const int* pivots, T* b, int64_t columns) {
  namespace internal = triangular_internal;
  // For one column it packs nothing, and up to here it takes milliseconds.
  if (columns == 1 && n <= 8192) {
    RoutineFor<T>(LAPACKE_sgetrs_work, LAPACKE_dgetrs_work, LAPACKE_cgetrs_work,
                  LAPACKE_zgetrs_work)(LAPACK_COL_MAJOR, 'N', n, columns, lu, n,
                                       pivots, b, n);
    return absl::OkStatus();
  }
  internal::ExchangeRows(b, n, columns, pivots, 0, n);
  ABSL_RETURN_IF_ERROR(
      internal::Substitute(context, CblasLower, n, columns, lu, b, n));
  return internal::Substitute(context, CblasUpper, n, columns, lu, b, n);
}

// Writes the inverse of the factored matrix. The identity's rows are not
// exchanged, but the result's columns, so that its zeros save a third of the
// work.
template <typename T>
absl::Status InvertWithLu(const Context& context, const T* lu, int64_t n,
                          const int* pivots, T* inverse) {
  namespace internal = triangular_internal;
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> order,
                        context.Allocate(n * sizeof(int)));
  int* const places = order->as<int>();
  std::iota(places, places + n, 0);
  internal::ExchangeRows(places, n, 1, pivots, 0, n);
  const auto solve = [&](Strip columns) -> absl::Status {
    const int64_t j = columns.first;
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> scratch,
                          context.Allocate(n * columns.count * sizeof(T)));
    T* const b = scratch->as<T>();
    std::fill_n(b, n * columns.count, T{0});
    for (int64_t i = 0; i < columns.count; ++i) b[j + i * (n + 1)] = 1;
    ABSL_RETURN_IF_ERROR(internal::Substitute(
        context, CblasLower, n - j, columns.count, lu + j * (n + 1), b + j, n));
    ABSL_RETURN_IF_ERROR(
        internal::Substitute(context, CblasUpper, n, columns.count, lu, b, n));
    for (int64_t i = 0; i < columns.count; ++i) {
      std::copy_n(b + i * n, n, inverse + places[j + i] * n);
    }
    return absl::OkStatus();
  };
  return ForEachStrip(context, n, SolvedAtOnce(n), n * n / 8, solve);
}

// As potrf for the lower triangle, and puts zeros above the diagonal. Fails
// with NOT_POSITIVE_DEFINITE.
template <typename T>
absl::Status FactorCholesky(const Context& context, T* a, int64_t n) {
  const auto potrf = RoutineFor<T>(LAPACKE_spotrf_work, LAPACKE_dpotrf_work,
                                   LAPACKE_cpotrf_work, LAPACKE_zpotrf_work);
  const auto trsm =
      RoutineFor<T>(cblas_strsm, cblas_dtrsm, cblas_ctrsm, cblas_ztrsm);
  const auto herk =
      RoutineFor<T>(cblas_ssyrk, cblas_dsyrk, cblas_cherk, cblas_zherk);
  const T one = 1;
  const auto factor = [&](Strip panel) {
    const int64_t width = panel.count;
    T* const corner = a + panel.first * (n + 1);
    if (potrf(LAPACK_COL_MAJOR, 'L', width, corner, n) != 0) {
      return Error(Reason::kNotPositiveDefinite,
                   "the matrix is not positive definite");
    }
    for (int64_t j = panel.first; j < panel.end(); ++j) {
      std::fill_n(a + j * n, j, T{0});
    }
    return ForEachStrip(
        context, n - panel.end(), 256, width * width / 8, [&](Strip rows) {
          trsm(CblasColMajor, CblasRight, CblasLower, kAdjoint<T>, CblasNonUnit,
               rows.count, width, BlasScalar(one), corner, n,
               corner + width + rows.first, n);
          return absl::OkStatus();
        });
  };
  const auto update = [&](Strip panel, Strip later) {
    const T* const left = a + later.first + panel.first * n;
    T* const corner = a + later.first * (n + 1);
    herk(CblasColMajor, CblasLower, CblasNoTrans, later.count, panel.count, -1,
         left, n, 1, corner, n);
    return MultiplyAdd<T>(context, n - later.end(), later.count, panel.count,
                          -1, {left + later.count, n}, {left, n, kAdjoint<T>},
                          1, corner + later.count, n);
  };
  return FactorByPanels(context, {n, n, n}, factor, update);
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_TRIANGULAR_H_
