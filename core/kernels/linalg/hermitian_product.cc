#include "core/kernels/linalg/hermitian_product.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <memory>

#include "core/kernels/linalg/pieces.h"
#include "core/tensor/dtype.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/linalg/hermitian_product.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "core/kernels/simd/lanes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE::lanes {
namespace {

// Adds to `y` what `kColumns` columns from `j` on, and their mirror images
// above the diagonal, contribute.
template <int kColumns, typename T>
HWY_INLINE void AddColumns(int64_t n, const T* a, int64_t leading, int64_t j,
                           const T* x, T* y) {
  constexpr int kStep = sizeof(Number<T>) / sizeof(T);
  a += j * leading;
  // The vectors end with the columns, and what they leave is by the diagonal.
  const int64_t first = j + kColumns + (n - j - kColumns) % kStep;
  Number<T> weights[kColumns];
  Number<T> dots[kColumns];
  for (int c = 0; c < kColumns; ++c) {
    weights[c] = All(x[j + c]);
    dots[c] = All(T{0});
  }
  for (int64_t i = first; i < n; i += kStep) {
    const Number<T> xs = LoadNumbers(x + i);
    Number<T> ys = LoadNumbers(y + i);
    for (int c = 0; c < kColumns; ++c) {
      const Number<T> elements = LoadNumbers(a + c * leading + i);
      ys = MulAdd(elements, weights[c], ys);
      dots[c] = MulAdd(Conjugate(elements), xs, dots[c]);
    }
    StoreNumbers(ys, y + i);
  }
  for (int c = 0; c < kColumns; ++c) {
    const T* const column = a + c * leading;
    const T weight = x[j + c];
    T dot = SumOfAll(dots[c]) + std::real(column[j + c]) * weight;
    for (int64_t i = j + c + 1; i < first; ++i) {
      y[i] += column[i] * weight;
      if constexpr (kIsComplex<T>) {
        dot += std::conj(column[i]) * x[i];
      } else {
        dot += column[i] * x[i];
      }
    }
    y[j + c] += dot;
  }
}

template <typename T>
void AddStrip(int64_t n, const T* a, int64_t leading, Strip columns, const T* x,
              T* y) {
  constexpr int kAtOnce = kIsComplex<T> ? 2 : 4;
  const int64_t blocks = columns.count / kAtOnce;
  // LAPACK calls again with one row and column fewer. Turning back each time
  // finds the first blocks still in the cache.
  for (int64_t i = 0; i < blocks; ++i) {
    const int64_t block = n % 2 == 0 ? i : blocks - 1 - i;
    AddColumns<kAtOnce>(n, a, leading, columns.first + block * kAtOnce, x, y);
  }
  for (int64_t j = columns.first + blocks * kAtOnce; j < columns.end(); ++j) {
    AddColumns<1>(n, a, leading, j, x, y);
  }
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

template <typename T>
absl::Status HermitianProduct(const Context& context, int64_t n, const T* a,
                              int64_t leading, const T* x, T* y) {
  HWY_EXPORT_T(Table, lanes::AddStrip<T>);
  // Strips of equal area, each with a sum of its own.
  const int64_t strips = std::max<int64_t>(2, n / 512 * 2);
  const auto edge = [&](int64_t i) -> int64_t {
    return n - n * std::sqrt(1 - static_cast<double>(i) / strips);
  };
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> scratch,
                        context.Allocate((strips - 1) * n * sizeof(T)));
  const auto sum_of = [&](int64_t i) {
    return i == 0 ? y : scratch->as<T>() + (i - 1) * n;
  };
  const int64_t cost = n * n / strips * (kIsComplex<T> ? 4 : 1);
  ABSL_RETURN_IF_ERROR(
      context.ParallelFor({strips, cost}, [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          std::fill(sum_of(i) + edge(i), sum_of(i) + n, T{0});
          HWY_DYNAMIC_DISPATCH_T(Table)
          (n, a, leading, {edge(i), edge(i + 1) - edge(i)}, x, sum_of(i));
        }
      }));
  for (int64_t i = 1; i < strips; ++i) {
    const T* const sum = sum_of(i);
    for (int64_t row = edge(i); row < n; ++row) y[row] += sum[row];
  }
  return absl::OkStatus();
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define TENSORD_INSTANTIATE(T)                                              \
  template absl::Status HermitianProduct(const Context&, int64_t, const T*, \
                                         int64_t, const T*, T*);
// NOLINTEND(bugprone-macro-parentheses)
TENSORD_INSTANTIATE(float)
TENSORD_INSTANTIATE(double)
TENSORD_INSTANTIATE(Complex64)
TENSORD_INSTANTIATE(Complex128)

}  // namespace tensord::kernels
#endif  // HWY_ONCE
