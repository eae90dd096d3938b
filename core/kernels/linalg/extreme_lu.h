// LU for matrices whose elimination leaves the range of their own type.
//
// OpenBLAS multiplies by the reciprocal of a pivot, and if that would overflow
// it leaves the column as it is, and says nothing. A multiplier or a sum can
// also vanish or overflow where the answer would not. Such a matrix is factored
// again, slowly, in a type with several times the range.

#ifndef TENSORD_CORE_KERNELS_LINALG_EXTREME_LU_H_
#define TENSORD_CORE_KERNELS_LINALG_EXTREME_LU_H_

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "core/kernels/linalg/batch.h"

namespace tensord::kernels {

// NOLINTNEXTLINE(google-runtime-float): only its range matters.
using Extended = long double;
static_assert(std::numeric_limits<Extended>::max_exponent >= 1 << 14);

template <typename T>
using WiderReal =
    std::conditional_t<std::is_same_v<RealOf<T>, float>, double, Extended>;
template <typename T>
using Wider =
    std::conditional_t<kIsComplex<T>, std::complex<WiderReal<T>>, WiderReal<T>>;

// Within a factor of the square root of 2 of the magnitude. It cannot overflow,
// and is NaN if either part is.
template <typename T>
RealOf<T> LargerPart(const T& value) {
  const RealOf<T> real = std::abs(std::real(value));
  const RealOf<T> imaginary = std::abs(std::imag(value));
  return real < imaginary || std::isnan(imaginary) ? imaginary : real;
}

// The range of a square matrix's elements, taken before it is factored.
template <typename T>
class ElementRange {
 public:
  static absl::StatusOr<ElementRange> Of(const Context& context, const T* a,
                                         int64_t n) {
    ElementRange range(n);
    ABSL_RETURN_IF_ERROR(VisitParts(context, a, n * n,
                                    [&](auto parts) { range.Include(parts); }));
    return range;
  }

  // Whether the limits of T may have spoilt these factors of the matrix.
  bool MayHaveSpoilt(const T* lu) const {
    if (!finite_) return false;
    // Above this, a complex reciprocal overflows on the way.
    constexpr Real kHuge = Limits::max() / 8;
    if (bound_ > kHuge) return true;
    // A multiplier that vanished could have changed a pivot below this.
    const Real tiny = Limits::min() / Limits::epsilon() * bound_;
    for (int64_t i = 0; i < n_; ++i) {
      const Real pivot = LargerPart(lu[i * (n_ + 1)]);
      if (pivot == 0 ? !moderate_ : !(pivot >= tiny && pivot <= kHuge)) {
        return true;
      }
    }
    return false;
  }

 private:
  using Real = RealOf<T>;
  using Limits = std::numeric_limits<Real>;

  explicit ElementRange(int64_t n) : n_(n) {}

  void Include(std::span<const Real> parts) {
    // Without branches, and as wide as a Real, so that the loop is vectorised.
    std::conditional_t<sizeof(Real) == 4, int32_t, int64_t> immoderate = 0;
    for (const Real part : parts) {
      const Real size = std::abs(part);
      immoderate |=
          !(size < kModerate<Real>) | ((size < 1 / kModerate<Real>)&(size > 0));
    }
    if (immoderate == 0) return;
    moderate_ = false;
    for (const Real part : parts) {
      finite_ &= std::isfinite(part);
      bound_ = std::max(bound_, std::abs(part));
    }
  }

  int64_t n_;
  bool moderate_ = true;
  bool finite_ = true;
  Real bound_ = kModerate<Real>;
};

// The factors of one matrix, as getrf leaves them, but in Wider<T>.
template <typename T>
class ExtremeLu {
 public:
  using Wide = Wider<T>;

  // Of matrix `index` of `x`, which is finite, in any dtype and layout.
  static absl::StatusOr<ExtremeLu> Of(const Context& context, const Tensor& x,
                                      int64_t index) {
    const int64_t n = x.shape().back();
    ABSL_ASSIGN_OR_RETURN(
        std::shared_ptr<Buffer> buffer,
        context.Allocate(n * n * sizeof(Wide) + n * sizeof(int)));
    ExtremeLu lu(std::move(buffer), n);
    constexpr int64_t kCostOfReading = 32;
    ABSL_RETURN_IF_ERROR(context.ParallelFor(
        {n * n, kCostOfReading}, [&](int, int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            lu.factors()[i % n * n + i / n] = x.At(index * n * n + i).As<T>();
          }
        }));
    for (int64_t j = 0; j < n; ++j) {
      ABSL_RETURN_IF_ERROR(lu.Eliminate(context, j));
    }
    return lu;
  }

  Wide* factors() const { return buffer_->as<Wide>(); }
  int* pivots() const { return reinterpret_cast<int*>(factors() + n_ * n_); }

  // Overwrites the `columns` of `b` with the solutions. No pivot may be 0.
  static absl::Status Solve(const Context& context, const Wide* factors,
                            const int* pivots, int64_t n, T* b,
                            int64_t columns) {
    const Work work{columns, kCostOfElement * n * n};
    ABSL_ASSIGN_OR_RETURN(
        const std::shared_ptr<Buffer> scratch,
        context.Allocate(context.Workers(work) * n * sizeof(Wide)));
    return context.ParallelFor(
        work, [&](int worker, int64_t begin, int64_t end) {
          Wide* const y = scratch->as<Wide>() + worker * n;
          for (T* x = b + begin * n; x < b + end * n; x += n) {
            std::copy_n(x, n, y);
            for (int64_t j = 0; j < n; ++j) std::swap(y[j], y[pivots[j] - 1]);
            for (int64_t j = 0; j < n; ++j) {
              Subtract(y[j], factors + j * n, y, j + 1, n);
            }
            for (int64_t j = n - 1; j >= 0; --j) {
              y[j] /= factors[j * (n + 1)];
              Subtract(y[j], factors + j * n, y, 0, j);
              x[j] = static_cast<T>(y[j]);
            }
          }
        });
  }

 private:
  static constexpr int64_t kCostOfElement = sizeof(Wide) / 4;

  ExtremeLu(std::shared_ptr<Buffer> buffer, int64_t n)
      : buffer_(std::move(buffer)), n_(n) {}

  absl::Status Eliminate(const Context& context, int64_t j) const {
    Wide* const column = factors() + j * n_;
    const int64_t row = std::ranges::max_element(column + j, column + n_, {},
                                                 LargerPart<Wide>) -
                        column;
    pivots()[j] = row + 1;
    if (column[row] == Wide{0}) return context.CheckCancelled();
    for (Wide* any = factors(); any < factors() + n_ * n_; any += n_) {
      std::swap(any[j], any[row]);
    }
    for (int64_t i = j + 1; i < n_; ++i) column[i] /= column[j];
    return context.ParallelFor({n_ - j - 1, kCostOfElement * (n_ - j)},
                               [&](int, int64_t begin, int64_t end) {
                                 for (int64_t k = begin; k < end; ++k) {
                                   Wide* const later = column + (k + 1) * n_;
                                   Subtract(later[j], column, later, j + 1, n_);
                                 }
                               });
  }

  static void Subtract(Wide times, const Wide* x, Wide* from, int64_t begin,
                       int64_t end) {
    if (times == Wide{0}) return;
    for (int64_t i = begin; i < end; ++i) from[i] -= times * x[i];
  }

  std::shared_ptr<Buffer> buffer_;
  int64_t n_;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_EXTREME_LU_H_
