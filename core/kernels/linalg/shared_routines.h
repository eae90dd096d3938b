// The routines of BLAS and LAPACK that share the pool, as interception.cc
// defines them.
//
// Each has the Fortran routine's arguments, after the context and OpenBLAS's
// own definition. It gives nothing if it leaves this call to that definition.

#ifndef TENSORD_CORE_KERNELS_LINALG_SHARED_ROUTINES_H_
#define TENSORD_CORE_KERNELS_LINALG_SHARED_ROUTINES_H_

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/strings/ascii.h"
#include "core/kernels/linalg/hermitian_product.h"
#include "core/kernels/linalg/householder.h"
#include "core/kernels/linalg/interception.h"
#include "core/kernels/linalg/multiply_add.h"
#include "core/kernels/linalg/pieces.h"

namespace tensord::kernels::shared_routines {

using Outcome = std::optional<absl::Status>;
using Int = const int*;
using Letter = const char*;

// Fewer multiplications than this are done before a second thread could help.
inline constexpr double kWorthSharing = 1 << 21;

inline bool Is(Letter letter, char capital) {
  return absl::ascii_toupper(*letter) == capital;
}

inline CBLAS_TRANSPOSE FormOf(Letter letter) {
  if (Is(letter, 'N')) return CblasNoTrans;
  return Is(letter, 'T') ? CblasTrans : CblasConjTrans;
}

template <typename T>
Outcome Gemm(const Context& context, auto /*original*/, Letter a_form,
             Letter b_form, Int m, Int n, Int k, const T* alpha, const T* a,
             Int lda, const T* b, Int ldb, const T* beta, T* c, Int ldc) {
  if (1.0 * *m * *n * *k < kWorthSharing) return std::nullopt;
  return MultiplyAdd<T>(context, *m, *n, *k, *alpha, {a, *lda, FormOf(a_form)},
                        {b, *ldb, FormOf(b_form)}, *beta, c, *ldc);
}

// The reductions to bidiagonal and Hessenberg form. Each piece has some of y.
template <typename T>
Outcome Gemv(const Context& context, auto original, Letter form, Int m, Int n,
             const T* alpha, const T* a, Int lda, const T* x, Int x_step,
             const T* beta, T* y, Int y_step) {
  constexpr int64_t kPieceBytes = 1 << 20;
  const bool by_rows = Is(form, 'N');
  const int64_t extent = by_rows ? *m : *n;
  const int64_t bytes_each = sizeof(T) * (by_rows ? *n : *m);
  if (extent * bytes_each < kPieceBytes / 2 || *y_step < 0) return std::nullopt;
  // A strip of rows must be tall, for the prefetchers to follow its columns.
  const int64_t least = by_rows ? 8192 / sizeof(T) : 8;
  const int64_t most = std::max(least, 4 * kPieceBytes / bytes_each);
  return ForEachStrip(context, extent, PieceLength(extent, most),
                      bytes_each / 2, [&](Strip strip) {
                        const int count = strip.count;
                        original(
                            form, by_rows ? &count : m, by_rows ? n : &count,
                            alpha, a + strip.first * (by_rows ? 1 : *lda), lda,
                            x, x_step, beta, y + strip.first * *y_step, y_step);
                        return absl::OkStatus();
                      });
}

// This and Her2k are the reduction to tridiagonal form.
template <typename T>
Outcome Hemv(const Context& context, auto /*original*/, Letter triangle, Int n,
             const T* alpha, const T* a, Int lda, const T* x, Int x_step,
             const T* beta, T* y, Int y_step) {
  if (*n < 128 || !Is(triangle, 'L') || *alpha != T{1} || *beta != T{0} ||
      *x_step != 1 || *y_step != 1) {
    return std::nullopt;
  }
  return HermitianProduct(context, *n, a, *lda, x, y);
}

template <typename T>
Outcome Her2k(const Context& context, auto original, Letter triangle,
              Letter form, Int n, Int k, const T* alpha, const T* a, Int lda,
              const T* b, Int ldb, const RealOf<T>* beta, T* c, Int ldc) {
  if (1.0 * *n * *n * *k < kWorthSharing || !Is(triangle, 'L') ||
      !Is(form, 'N') || std::imag(*alpha) != 0) {
    return std::nullopt;
  }
  const auto update = [&](Strip strip) -> absl::Status {
    const int count = strip.count;
    const int64_t j = strip.first;
    T* const corner = c + j * (*ldc + 1);
    original(triangle, form, &count, k, alpha, a + j, lda, b + j, ldb, beta,
             corner, ldc);
    const int64_t below = *n - strip.end();
    ABSL_RETURN_IF_ERROR(MultiplyAdd<T>(
        context, below, count, *k, *alpha, {a + strip.end(), *lda},
        {b + j, *ldb, kAdjoint<T>}, *beta, corner + count, *ldc));
    return MultiplyAdd<T>(context, below, count, *k, *alpha,
                          {b + strip.end(), *ldb}, {a + j, *lda, kAdjoint<T>},
                          1, corner + count, *ldc);
  };
  return ForEachStrip(context, *n, 96, int64_t{*n} * *k / 4, update);
}

// A block of reflections. It treats each column of c apart, or from the right
// each row, and has a row of `work` for it.
template <typename T>
Outcome Larfb(const Context& context, auto original, Letter side, Letter form,
              Letter direction, Letter storage, Int m, Int n, Int k, const T* v,
              Int ldv, const T* t, Int ldt, T* c, Int ldc, T* work, Int ldwork,
              const void* side_length, const void* form_length,
              const void* direction_length, const void* storage_length) {
  if (2.0 * *m * *n * *k < kWorthSharing) return std::nullopt;
  const bool left = Is(side, 'L');
  const int64_t extent = left ? *n : *m;
  const auto reflect = [&](Strip strip) {
    const int count = strip.count;
    return Interruptibly(context, [&] {
      original(side, form, direction, storage, left ? m : &count,
               left ? &count : n, k, v, ldv, t, ldt,
               c + strip.first * (left ? *ldc : 1), ldc, work + strip.first,
               ldwork, side_length, form_length, direction_length,
               storage_length);
      return absl::OkStatus();
    });
  };
  return ForEachStrip(context, extent, PieceLength(extent, 256),
                      int64_t{left ? *m : *n} * *k / 4, reflect);
}

// The zeros in householder.h's products would spread a NaN to columns that it
// does not concern, so this and Ungqr leave it to LAPACK.
template <typename T>
Outcome Geqrf(const Context& context, auto /*original*/, Int m, Int n, T* a,
              Int lda, T* tau, T* /*work*/, Int length, int* info) {
  if (*length < 0 || std::min(*m, *n) <= kFewReflections) return std::nullopt;
  const auto check = [&](Strip column) {
    return CheckFinite(context, a + column.first * *lda, *m);
  };
  if (!ForEachStrip(context, *n, 1, *m, check).ok()) return std::nullopt;
  *info = 0;
  return FactorQr(context, *m, *n, a, *lda, tau);
}

template <typename T>
Outcome Ungqr(const Context& context, auto /*original*/, Int m, Int n, Int k,
              T* a, Int lda, const T* tau, T* /*work*/, Int length, int* info) {
  if (*length < 0 || *k == 0 || *n <= kFewReflections) return std::nullopt;
  if (!CheckFinite(context, tau, *k).ok()) return std::nullopt;
  *info = 0;
  return ExpandQ(context, *m, *n, *k, a, *lda, tau);
}

}  // namespace tensord::kernels::shared_routines

#endif  // TENSORD_CORE_KERNELS_LINALG_SHARED_ROUTINES_H_
