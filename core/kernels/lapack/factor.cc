#include "core/kernels/lapack/factor.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/kernels/copy.h"
#include "core/kernels/gemm.h"
#include "core/kernels/lapack/batch.h"
#include "core/kernels/lapack/openblas.h"
#include "core/runtime/rounding.h"

namespace tensord {
namespace {

// What determinants are worked out in.
template <typename T>
using Wide = std::conditional_t<kIsComplex<T>, Complex128, double>;

template <typename T>
absl::Status CholeskyInPlace(T* a, int n, bool upper) {
  const auto potrf = RoutineFor<T>(LAPACKE_spotrf_work, LAPACKE_dpotrf_work,
                                   LAPACKE_cpotrf_work, LAPACKE_zpotrf_work);
  if (potrf(LAPACK_COL_MAJOR, upper ? 'U' : 'L', n, a, n) != 0) {
    return Error(Reason::kNotPositiveDefinite,
                 "the matrix is not positive definite");
  }
  for (int64_t j = 0; j < n; ++j, a += n) {
    std::fill(upper ? a + j + 1 : a, upper ? a + n : a + j, T{0});
  }
  return absl::OkStatus();
}

// Fills in `q` and `r`, which starts as zeros, and overwrites `a`.
template <typename T>
absl::Status QrOf(const Context& context, const Tensor& a, const Tensor& q,
                  const Tensor& r) {
  const auto geqrf = RoutineFor<T>(LAPACKE_sgeqrf_work, LAPACKE_dgeqrf_work,
                                   LAPACKE_cgeqrf_work, LAPACKE_zgeqrf_work);
  const auto orgqr = RoutineFor<T>(LAPACKE_sorgqr_work, LAPACKE_dorgqr_work,
                                   LAPACKE_cungqr_work, LAPACKE_zungqr_work);
  const MatrixBatch shape(a.shape());
  const int64_t m = shape.rows;
  const int64_t n = shape.columns;
  const int64_t k = shape.diagonal();
  const int64_t inner = q.shape().back();
  T answers[2] = {};
  geqrf(LAPACK_COL_MAJOR, m, n, nullptr, m, nullptr, &answers[0], -1);
  orgqr(LAPACK_COL_MAJOR, m, inner, k, nullptr, m, nullptr, &answers[1], -1);
  const int64_t length =
      std::max(QueriedLength(answers[0]), QueriedLength(answers[1]));

  return ForEachMatrix(
      context, shape.WorkOf(2), a.dtype(), {.elements = length + k},
      [&](int64_t index, const Workspace& workspace) {
        T* const work = static_cast<T*>(workspace.elements);
        T* const tau = work + length;
        T* const factors = ItemOf<T>(a, index, m * n);
        T* const triangle = ItemOf<T>(r, index, inner * n);
        T* const basis = ItemOf<T>(q, index, m * inner);
        geqrf(LAPACK_COL_MAJOR, m, n, factors, m, tau, work, length);
        for (int64_t j = 0; j < n; ++j) {
          std::copy_n(factors + j * m, std::min(j + 1, k),
                      triangle + j * inner);
        }
        std::copy_n(factors, m * k, basis);
        orgqr(LAPACK_COL_MAJOR, m, inner, k, basis, m, tau, work, length);
        return absl::OkStatus();
      });
}

// Calls `use` with the LU factors and pivots of each square matrix in `a`,
// which become its elements, and with whether it is singular.
template <typename T, typename Use>
absl::Status ForEachLu(const Context& context, const Tensor& a, Use use) {
  const auto getrf = RoutineFor<T>(LAPACKE_sgetrf_work, LAPACKE_dgetrf_work,
                                   LAPACKE_cgetrf_work, LAPACKE_zgetrf_work);
  const MatrixBatch shape(a.shape());
  const int64_t n = shape.rows;
  return ForEachMatrix(context, shape.WorkOf(1), a.dtype(), {.integers = n},
                       [&](int64_t index, const Workspace& workspace) {
                         T* const lu = ItemOf<T>(a, index, n * n);
                         int* const pivots = workspace.integers;
                         const bool singular =
                             getrf(LAPACK_COL_MAJOR, n, n, lu, n, pivots) != 0;
                         return use(index, lu, pivots, singular);
                       });
}

// A product that neither overflows nor underflows before its end.
template <typename T>
class ScaledProduct {
 public:
  // The determinant of a regular matrix.
  ScaledProduct(const T* lu, const int* pivots, int64_t n) {
    for (int64_t i = 0; i < n; ++i) {
      const Wide<T> factor = Normalize(lu[i * (n + 1)]);
      fraction_ =
          Normalize(fraction_ * (pivots[i] == i + 1 ? factor : -factor));
    }
  }

  T value() const { return static_cast<T>(Scale(fraction_, exponent_)); }

  T sign() const {
    if constexpr (kIsComplex<T>) {
      return static_cast<T>(fraction_ / std::abs(fraction_));
    } else {
      return std::isnan(fraction_) ? fraction_ : std::copysign(1.0, fraction_);
    }
  }

  // The fraction is doubled so that a determinant of 1 gives exactly 0.
  RealOf<T> log_magnitude() const {
    return std::log(2 * std::abs(fraction_)) + (exponent_ - 1) * std::log(2.0);
  }

 private:
  static Wide<T> Scale(Wide<T> value, int exponent) {
    if constexpr (kIsComplex<T>) {
      return {std::ldexp(value.real(), exponent),
              std::ldexp(value.imag(), exponent)};
    } else {
      return std::ldexp(value, exponent);
    }
  }

  // Moves the exponent of `value` into the product's.
  Wide<T> Normalize(Wide<T> value) {
    const double magnitude = std::abs(value);
    int exponent = 0;
    if (std::isfinite(magnitude)) std::frexp(magnitude, &exponent);
    exponent_ += exponent;
    return Scale(value, -exponent);
  }

  Wide<T> fraction_ = 1;
  int exponent_ = 0;
};

// Overwrites `a` with its factors, and `b` with the solution.
template <typename T>
absl::Status SolveInPlace(const Context& context, const Tensor& a,
                          const Tensor& b) {
  const MatrixBatch left(a.shape());
  const MatrixBatch right(b.shape());
  const int64_t n = left.rows;
  ABSL_ASSIGN_OR_RETURN(const Tensor pivots,
                        Tensor::Allocate(context, Dtype::kI32, left.With({n})));
  ABSL_RETURN_IF_ERROR(ForEachLu<T>(
      context, a,
      [&](int64_t index, const T*, const int* order, bool singular) {
        std::copy_n(order, n, ItemOf<int>(pivots, index, n));
        return singular
                   ? Error(Reason::kSingularMatrix, "the matrix is singular")
                   : absl::OkStatus();
      }));

  const auto getrs = RoutineFor<T>(LAPACKE_sgetrs_work, LAPACKE_dgetrs_work,
                                   LAPACKE_cgetrs_work, LAPACKE_zgetrs_work);
  const Layout sources = Layout::RowMajor(left.batch).BroadcastTo(right.batch);
  const int64_t width = EvenPiece(right.columns, 256);
  const int64_t pieces = CeilDivide(right.columns, width);
  const Work work{right.count() * pieces, n * n * width + 256};
  return context.ParallelFor(work, [&](int, int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t source = sources.PositionOf(item / pieces);
      const int64_t column = item % pieces * width;
      getrs(LAPACK_COL_MAJOR, 'N', n, std::min(width, right.columns - column),
            ItemOf<T>(a, source, n * n), n, ItemOf<int>(pivots, source, n),
            ItemOf<T>(b, item / pieces, right.size()) + column * n, n);
    }
  });
}

absl::StatusOr<Tensor> SolveInto(const Context& context, const Tensor& x,
                                 Tensor b) {
  if (b.count() == 0) return b;
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, x, b.dtype()));
  ABSL_RETURN_IF_ERROR(VisitLapackDtype(
      b.dtype(), [&]<typename T>() { return SolveInPlace<T>(context, a, b); }));
  return b;
}

}  // namespace

absl::StatusOr<Tensor> Cholesky(const Context& context, const Tensor& x,
                                Dtype dtype, bool upper) {
  ABSL_ASSIGN_OR_RETURN(Tensor a, CopyMatrices(context, x, dtype));
  if (a.count() == 0) return a;
  const MatrixBatch shape(a.shape());
  ABSL_RETURN_IF_ERROR(ForEachMatrix(
      context, shape.WorkOf(1), dtype, {},
      [&](int64_t index, const Workspace&) {
        return VisitLapackDtype(dtype, [&]<typename T>() {
          return CholeskyInPlace(ItemOf<T>(a, index, shape.size()), shape.rows,
                                 upper);
        });
      }));
  return a;
}

absl::StatusOr<Tensors> Qr(const Context& context, const Tensor& x, Dtype dtype,
                           bool complete) {
  const MatrixBatch shape(x.shape());
  const int64_t inner = complete ? shape.rows : shape.diagonal();
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, x, dtype));
  if (a.count() > 0) ABSL_RETURN_IF_ERROR(CheckLapackSize(shape.rows, inner));
  ABSL_ASSIGN_OR_RETURN(
      const Tensor q,
      IdentityMatrices(context, dtype, shape.With({shape.rows, inner})));
  ABSL_ASSIGN_OR_RETURN(
      const Tensor zeros,
      Full(context, dtype, shape.With({shape.columns, inner}), Scalar(0)));
  const Tensor r = Transposed(zeros);
  if (a.count() > 0) {
    ABSL_RETURN_IF_ERROR(VisitLapackDtype(
        dtype, [&]<typename T>() { return QrOf<T>(context, a, q, r); }));
  }
  return Tensors{q, r};
}

absl::StatusOr<Tensor> Determinant(const Context& context, const Tensor& x,
                                   Dtype dtype) {
  const MatrixBatch shape(x.shape());
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, x, dtype));
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Full(context, dtype, shape.batch, Scalar(1)));
  if (a.count() == 0) return result;
  ABSL_RETURN_IF_ERROR(VisitLapackDtype(dtype, [&]<typename T>() {
    return ForEachLu<T>(
        context, a,
        [&](int64_t index, const T* lu, const int* pivots, bool singular) {
          *ItemOf<T>(result, index, 1) =
              singular ? T{0} : ScaledProduct(lu, pivots, shape.rows).value();
          return absl::OkStatus();
        });
  }));
  return result;
}

absl::StatusOr<Tensors> LogDeterminant(const Context& context, const Tensor& x,
                                       Dtype dtype) {
  const MatrixBatch shape(x.shape());
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, x, dtype));
  ABSL_ASSIGN_OR_RETURN(const Tensor signs,
                        Full(context, dtype, shape.batch, Scalar(1)));
  ABSL_ASSIGN_OR_RETURN(const Tensor logs, Full(context, RealDtype(dtype),
                                                shape.batch, Scalar(0)));
  if (a.count() == 0) return Tensors{signs, logs};
  ABSL_RETURN_IF_ERROR(VisitLapackDtype(dtype, [&]<typename T>() {
    return ForEachLu<T>(
        context, a,
        [&](int64_t index, const T* lu, const int* pivots, bool singular) {
          const ScaledProduct product(lu, pivots, shape.rows);
          *ItemOf<T>(signs, index, 1) = singular ? T{0} : product.sign();
          *ItemOf<RealOf<T>>(logs, index, 1) =
              singular ? -std::numeric_limits<RealOf<T>>::infinity()
                       : product.log_magnitude();
          return absl::OkStatus();
        });
  }));
  return Tensors{signs, logs};
}

absl::StatusOr<Tensor> Solve(const Context& context, const Tensor& x,
                             const Tensor& b, Dtype dtype) {
  ABSL_ASSIGN_OR_RETURN(Tensor copy, CopyMatrices(context, b, dtype));
  return SolveInto(context, x, std::move(copy));
}

absl::StatusOr<Tensor> Inverse(const Context& context, const Tensor& x,
                               Dtype dtype) {
  ABSL_ASSIGN_OR_RETURN(Tensor identity,
                        IdentityMatrices(context, dtype, x.shape()));
  return SolveInto(context, x, std::move(identity));
}

}  // namespace tensord
