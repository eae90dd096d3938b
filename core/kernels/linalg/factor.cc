#include "core/kernels/linalg/factor.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/linalg/batch.h"
#include "core/kernels/linalg/extreme_lu.h"
#include "core/kernels/linalg/openblas.h"
#include "core/kernels/linalg/tiny.h"
#include "core/kernels/linalg/triangular.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// Fills in `q`, which may be `a`, and `r`, and overwrites `a`.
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

  return ForEachMatrixInterruptibly(
      context, shape.WorkOf(2, inner), a.dtype(), {.elements = length + k},
      [&](int64_t index, const Workspace& workspace) {
        T* const work = static_cast<T*>(workspace.elements);
        T* const tau = work + length;
        T* const factors = ItemOf<T>(a, index, m * n);
        T* const triangle = ItemOf<T>(r, index, inner * n);
        T* const basis = ItemOf<T>(q, index, m * inner);
        geqrf(LAPACK_COL_MAJOR, m, n, factors, m, tau, work, length);
        for (int64_t j = 0; j < n; ++j) {
          T* const column = triangle + j * inner;
          std::fill(std::copy_n(factors + j * m, std::min(j + 1, k), column),
                    column + inner, T{0});
        }
        if (basis != factors) std::copy_n(factors, m * k, basis);
        orgqr(LAPACK_COL_MAJOR, m, inner, k, basis, m, tau, work, length);
        return absl::OkStatus();
      });
}

// Factors each square matrix in `a`, a copy of `x`, and calls `use` with its
// index, its factors and its pivots. The factors are the elements of `a`, or,
// if T's range was too small for them, of the type Wider<T>.
template <typename T, typename Use>
absl::Status ForEachLu(const Context& context, const Tensor& x, const Tensor& a,
                       Use use) {
  const MatrixBatch shape(a.shape());
  const int64_t n = shape.rows;
  return ForEachMatrix(
      context, shape.WorkOf(1), a.dtype(), {.integers = n},
      [&](int64_t index, const Workspace& workspace) -> absl::Status {
        T* const lu = ItemOf<T>(a, index, n * n);
        ABSL_ASSIGN_OR_RETURN(const auto range,
                              ElementRange<T>::Of(context, lu, n));
        ABSL_RETURN_IF_ERROR(FactorLu(context, lu, n, workspace.integers));
        if (!range.MayHaveSpoilt(lu)) return use(index, lu, workspace.integers);
        ABSL_ASSIGN_OR_RETURN(const auto extreme,
                              ExtremeLu<T>::Of(context, x, index));
        return use(index, extreme.factors(), extreme.pivots());
      });
}

template <typename T>
bool IsSingular(const T* lu, int64_t n) {
  for (int64_t i = 0; i < n; ++i) {
    if (lu[i * (n + 1)] == T{0}) return true;
  }
  return false;
}

template <typename T>
absl::Status CheckRegular(const T* lu, int64_t n) {
  if (!IsSingular(lu, n)) return absl::OkStatus();
  return Error(Reason::kSingularMatrix, "the matrix is singular");
}

template <typename T>
constexpr bool kHasParts = !std::is_floating_point_v<T>;

// A product that neither overflows nor underflows before its end.
template <typename T>
class ScaledProduct {
 public:
  using Real = std::common_type_t<RealOf<T>, double>;
  using Number = std::conditional_t<kHasParts<T>, std::complex<Real>, Real>;

  // The determinant of a regular matrix.
  ScaledProduct(const T* lu, const int* pivots, int64_t n) {
    for (int64_t i = 0; i < n; ++i) {
      const Number factor = Normalize(lu[i * (n + 1)]);
      fraction_ =
          Normalize(fraction_ * (pivots[i] == i + 1 ? factor : -factor));
    }
  }

  Number value() const { return Scale(fraction_, exponent_); }

  Number sign() const {
    if constexpr (kHasParts<T>) {
      return fraction_ / std::abs(fraction_);
    } else {
      return std::isnan(fraction_) ? fraction_ : std::copysign(1.0, fraction_);
    }
  }

  // The fraction is doubled so that a determinant of 1 gives exactly 0.
  Real log_magnitude() const {
    return std::log(2 * std::abs(fraction_)) + (exponent_ - 1) * std::log(2.0);
  }

 private:
  static Number Scale(Number value, int exponent) {
    if constexpr (kHasParts<T>) {
      return {std::ldexp(value.real(), exponent),
              std::ldexp(value.imag(), exponent)};
    } else {
      return std::ldexp(value, exponent);
    }
  }

  // Moves the exponent of `value` into the product's.
  Number Normalize(Number value) {
    const Real magnitude = LargerPart(value);
    int exponent = 0;
    if (std::isfinite(magnitude)) std::frexp(magnitude, &exponent);
    exponent_ += exponent;
    return Scale(value, -exponent);
  }

  Number fraction_ = 1;
  int exponent_ = 0;
};

// Overwrites `a`, a copy of `x`, with its factors, and `b` with the solution.
template <typename T>
absl::Status SolveInPlace(const Context& context, const Tensor& x,
                          const Tensor& a, const Tensor& b) {
  const MatrixBatch left(a.shape());
  const MatrixBatch right(b.shape());
  const int64_t n = left.rows;
  // Rows count from 1, so pivots of 0 can mark a matrix that needs ExtremeLu.
  ABSL_ASSIGN_OR_RETURN(const Tensor pivots,
                        Tensor::Allocate(context, Dtype::kI32, left.With({n})));
  const auto pivots_of = [&](int64_t index) {
    return ItemOf<int>(pivots, index, n);
  };
  std::atomic<bool> any_extreme = false;
  ABSL_RETURN_IF_ERROR(ForEachLu<T>(
      context, x, a, [&]<typename U>(int64_t index, U* lu, const int* order) {
        if constexpr (std::is_same_v<U, T>) {
          std::copy_n(order, n, pivots_of(index));
        } else {
          std::fill_n(pivots_of(index), n, 0);
          any_extreme = true;
        }
        return CheckRegular(lu, n);
      }));

  const Layout sources = Layout::RowMajor(left.batch).BroadcastTo(right.batch);
  const int64_t width = SolvedAtOnce(right.columns);
  const int64_t pieces = CeilDivide(right.columns, width);
  const Work work{right.count() * pieces, n * n * width + 256};
  ABSL_RETURN_IF_ERROR(context.ParallelFor(work, [&](int, int64_t begin,
                                                     int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t source = sources.PositionOf(item / pieces);
      if (*pivots_of(source) == 0) continue;
      const int64_t column = item % pieces * width;
      // It fails only once cancelled, which ParallelFor reports.
      SolveWithLu(context, ItemOf<T>(a, source, n * n), n, pivots_of(source),
                  ItemOf<T>(b, item / pieces, right.size()) + column * n,
                  std::min(width, right.columns - column))
          .IgnoreError();
    }
  }));
  if (!any_extreme) return absl::OkStatus();

  return ForEachMatrix(
      context, {right.count(), left.WorkOf(1).cost_each}, b.dtype(), {},
      [&](int64_t index, const Workspace&) -> absl::Status {
        const int64_t source = sources.PositionOf(index);
        if (*pivots_of(source) != 0) return absl::OkStatus();
        ABSL_ASSIGN_OR_RETURN(const auto extreme,
                              ExtremeLu<T>::Of(context, x, source));
        return ExtremeLu<T>::Solve(context, extreme.factors(), extreme.pivots(),
                                   n, ItemOf<T>(b, index, right.size()),
                                   right.columns);
      });
}

template <typename T>
absl::Status Invert(const Context& context, const Tensor& x, const Tensor& a,
                    const Tensor& inverses) {
  const int64_t n = a.shape().back();
  return ForEachLu<T>(
      context, x, a,
      [&]<typename U>(int64_t index, U* lu, const int* pivots) -> absl::Status {
        ABSL_RETURN_IF_ERROR(CheckRegular(lu, n));
        T* const inverse = ItemOf<T>(inverses, index, n * n);
        if constexpr (std::is_same_v<U, T>) {
          return InvertWithLu(context, lu, n, pivots, inverse);
        } else {
          for (int64_t i = 0; i < n * n; ++i) inverse[i] = i % (n + 1) == 0;
          return ExtremeLu<T>::Solve(context, lu, pivots, n, inverse, n);
        }
      });
}

// These take matrices of any size, one at a time, and are a General of tiny.h.

absl::StatusOr<Tensors> LowerCholesky(const Context& context, const Tensors& in,
                                      Dtype dtype) {
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, in[0], dtype));
  if (a.count() == 0) return Tensors{a};
  const MatrixBatch shape(a.shape());
  ABSL_RETURN_IF_ERROR(ForEachMatrix(
      context, shape.WorkOf(1), dtype, {},
      [&](int64_t index, const Workspace&) {
        return VisitLapackDtype(dtype, [&]<typename T>() {
          return FactorCholesky(context, ItemOf<T>(a, index, shape.size()),
                                shape.rows);
        });
      }));
  return Tensors{a};
}

template <bool kComplete>
absl::StatusOr<Tensors> QrFactors(const Context& context, const Tensors& in,
                                  Dtype dtype) {
  const MatrixBatch shape(in[0].shape());
  const int64_t inner = kComplete ? shape.rows : shape.diagonal();
  const bool empty = in[0].count() == 0;
  if (!empty) {
    const int64_t columns = std::max(shape.columns, inner);
    ABSL_RETURN_IF_ERROR(CheckLapackSize(
        std::max(shape.rows, SaturatingMultiply(columns, kReflectionsAtOnce))));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, in[0], dtype));
  Tensor q = a;
  if (inner != shape.columns) {
    ABSL_ASSIGN_OR_RETURN(q,
                          (empty ? IdentityMatrices : AllocateMatrices)(
                              context, dtype, shape.With({shape.rows, inner})));
  }
  ABSL_ASSIGN_OR_RETURN(
      const Tensor r,
      AllocateMatrices(context, dtype, shape.With({inner, shape.columns})));
  if (!empty) {
    ABSL_RETURN_IF_ERROR(VisitLapackDtype(
        dtype, [&]<typename T>() { return QrOf<T>(context, a, q, r); }));
  }
  return Tensors{q, r};
}

absl::StatusOr<Tensors> Determinants(const Context& context, const Tensors& in,
                                     Dtype dtype) {
  const Tensor& x = in[0];
  const MatrixBatch shape(x.shape());
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, x, dtype));
  ABSL_ASSIGN_OR_RETURN(const Tensor result,
                        Full(context, dtype, shape.batch, Scalar(1)));
  if (a.count() == 0) return Tensors{result};
  ABSL_RETURN_IF_ERROR(VisitLapackDtype(dtype, [&]<typename T>() {
    return ForEachLu<T>(
        context, x, a, [&](int64_t index, const auto* lu, const int* pivots) {
          const int64_t n = shape.rows;
          *ItemOf<T>(result, index, 1) =
              IsSingular(lu, n) ? T{0}
                                : T(ScaledProduct(lu, pivots, n).value());
          return absl::OkStatus();
        });
  }));
  return Tensors{result};
}

absl::StatusOr<Tensors> LogDeterminants(const Context& context,
                                        const Tensors& in, Dtype dtype) {
  const Tensor& x = in[0];
  const MatrixBatch shape(x.shape());
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, x, dtype));
  ABSL_ASSIGN_OR_RETURN(const Tensor signs,
                        Full(context, dtype, shape.batch, Scalar(1)));
  ABSL_ASSIGN_OR_RETURN(const Tensor logs, Full(context, RealDtype(dtype),
                                                shape.batch, Scalar(0)));
  if (a.count() == 0) return Tensors{signs, logs};
  ABSL_RETURN_IF_ERROR(VisitLapackDtype(dtype, [&]<typename T>() {
    return ForEachLu<T>(
        context, x, a, [&](int64_t index, const auto* lu, const int* pivots) {
          const bool singular = IsSingular(lu, shape.rows);
          const ScaledProduct product(lu, pivots, shape.rows);
          *ItemOf<T>(signs, index, 1) = singular ? T{0} : T(product.sign());
          *ItemOf<RealOf<T>>(logs, index, 1) =
              singular ? -std::numeric_limits<RealOf<T>>::infinity()
                       : product.log_magnitude();
          return absl::OkStatus();
        });
  }));
  return Tensors{signs, logs};
}

absl::StatusOr<Tensors> Solutions(const Context& context, const Tensors& in,
                                  Dtype dtype) {
  ABSL_ASSIGN_OR_RETURN(const Tensor b, CopyMatrices(context, in[1], dtype));
  if (b.count() == 0) return Tensors{b};
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, in[0], dtype));
  ABSL_RETURN_IF_ERROR(VisitLapackDtype(dtype, [&]<typename T>() {
    return SolveInPlace<T>(context, in[0], a, b);
  }));
  return Tensors{b};
}

absl::StatusOr<Tensors> Inverses(const Context& context, const Tensors& in,
                                 Dtype dtype) {
  ABSL_ASSIGN_OR_RETURN(const Tensor inverses,
                        AllocateMatrices(context, dtype, in[0].shape()));
  if (inverses.count() == 0) return Tensors{inverses};
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, in[0], dtype));
  ABSL_RETURN_IF_ERROR(VisitLapackDtype(dtype, [&]<typename T>() {
    return Invert<T>(context, in[0], a, inverses);
  }));
  return Tensors{inverses};
}

absl::StatusOr<Tensor> Only(absl::StatusOr<Tensors> results) {
  if (!results.ok()) return results.status();
  return std::move(results->front());
}

}  // namespace

absl::StatusOr<Tensor> Cholesky(const Context& context, const Tensor& x,
                                Dtype dtype, bool upper) {
  ABSL_ASSIGN_OR_RETURN(
      const Tensors lower,
      InLanesIfTiny(context, TinyFunction::kCholesky,
                    {upper ? Transposed(x) : x}, dtype, LowerCholesky));
  return upper ? Transposed(lower[0]) : lower[0];
}

absl::StatusOr<Tensors> Qr(const Context& context, const Tensor& x, Dtype dtype,
                           bool complete) {
  return complete ? InLanesIfTiny(context, TinyFunction::kCompleteQr, {x},
                                  dtype, QrFactors<true>)
                  : InLanesIfTiny(context, TinyFunction::kReducedQr, {x}, dtype,
                                  QrFactors<false>);
}

absl::StatusOr<Tensor> Determinant(const Context& context, const Tensor& x,
                                   Dtype dtype) {
  return Only(InLanesIfTiny(context, TinyFunction::kDeterminant, {x}, dtype,
                            Determinants));
}

absl::StatusOr<Tensors> LogDeterminant(const Context& context, const Tensor& x,
                                       Dtype dtype) {
  return InLanesIfTiny(context, TinyFunction::kLogDeterminant, {x}, dtype,
                       LogDeterminants);
}

absl::StatusOr<Tensor> Solve(const Context& context, const Tensor& x,
                             const Tensor& b, Dtype dtype) {
  return Only(
      InLanesIfTiny(context, TinyFunction::kSolve, {x, b}, dtype, Solutions));
}

absl::StatusOr<Tensor> Inverse(const Context& context, const Tensor& x,
                               Dtype dtype) {
  return Only(
      InLanesIfTiny(context, TinyFunction::kInverse, {x}, dtype, Inverses));
}

}  // namespace tensord::kernels
