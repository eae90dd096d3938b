#include "core/kernels/reduce/scan_loops.h"

#include <cmath>
#include <type_traits>

#include "core/kernels/elementwise/formulas.h"
#include "core/kernels/reduce/fold_types.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/reduce/scan_loops.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <Fold kFold, typename T>
using TotalOf =
    std::conditional_t<kFold != Fold::kSum || std::is_integral_v<T>, T,
                       std::conditional_t<kIsComplex<T>, Complex128, double>>;

template <Fold kFold, typename Total, typename T>
HWY_INLINE void Advance(Total& total, T& element) {
  if constexpr (kFold == Fold::kSum) {
    total += Total(element);
  } else if constexpr (kFold != Fold::kProduct) {
    const bool beyond = kFold == Fold::kMin ? element < total : element > total;
    total = beyond || std::isnan(element) ? element : total;
  } else if constexpr (kIsComplex<T>) {
    total = Multiply(total, element);
  } else if constexpr (std::is_integral_v<T>) {
    total = uint64_t{total} * element;
  } else {
    total *= element;
  }
  element = T(total);
}

// Sums four rows of f32 from column `at` on, as far as whole squares reach, and
// returns where that is. Converting one element at a time would take longer
// than its addition.
HWY_INLINE size_t SumSquares([[maybe_unused]] float* data,
                             [[maybe_unused]] size_t columns, size_t at,
                             [[maybe_unused]] double* totals) {
#if HWY_MAX_BYTES >= 32 && !HWY_HAVE_SCALABLE
  const hn::FixedTag<float, 4> d;
  const hn::FixedTag<double, 4> wide;
  hn::Vec<decltype(d)> square[4];
  const auto transpose = [&]() HWY_ATTR {
    for (int round = 0; round < 2; ++round) {
      const auto first = square[0];
      const auto second = square[1];
      square[0] = hn::InterleaveLower(d, first, square[2]);
      square[1] = hn::InterleaveUpper(d, first, square[2]);
      square[2] = hn::InterleaveLower(d, second, square[3]);
      square[3] = hn::InterleaveUpper(d, second, square[3]);
    }
  };
  auto total = hn::LoadU(wide, totals);
  for (; at + 4 <= columns; at += 4) {
    for (int i = 0; i < 4; ++i)
      square[i] = hn::LoadU(d, data + i * columns + at);
    transpose();
    for (auto& column : square) {
      total = hn::Add(total, hn::PromoteTo(wide, column));
      column = hn::DemoteTo(d, total);
    }
    transpose();
    for (int i = 0; i < 4; ++i)
      hn::StoreU(square[i], d, data + i * columns + at);
  }
  hn::StoreU(total, wide, totals);
#endif
  return at;
}

template <Fold kFold, size_t kRows, typename T>
HWY_INLINE void ScanTogether(T* data, size_t columns, bool first,
                             TotalOf<kFold, T>* kept) {
  TotalOf<kFold, T> totals[kRows];
  for (size_t row = 0; row < kRows; ++row)
    totals[row] = first ? TotalOf<kFold, T>(data[row * columns]) : kept[row];
  size_t at = first ? 1 : 0;
  if constexpr (kFold == Fold::kSum && std::is_same_v<T, float> && kRows == 4)
    at = SumSquares(data, columns, at, totals);
  HWY_UNROLL(1)
  for (; at < columns; ++at) {
    HWY_UNROLL(4)
    for (size_t row = 0; row < kRows; ++row)
      Advance<kFold>(totals[row], data[row * columns + at]);
  }
  for (size_t row = 0; row < kRows; ++row) kept[row] = totals[row];
}

template <Fold kFold, typename T>
void Across(void* data, size_t rows, size_t columns, bool first, void* totals) {
  T* const elements = static_cast<T*>(data);
  auto* const kept = static_cast<TotalOf<kFold, T>*>(totals);
  size_t row = 0;
  for (; row + kRowsScannedTogether <= rows; row += kRowsScannedTogether) {
    ScanTogether<kFold, kRowsScannedTogether>(elements + row * columns, columns,
                                              first, kept + row);
  }
  HWY_UNROLL(1)
  for (; row < rows; ++row)
    ScanTogether<kFold, 1>(elements + row * columns, columns, first,
                           kept + row);
}

template <Fold kFold, typename T>
void Down(void* data, size_t rows, size_t columns, bool first, void* totals) {
  using Total = TotalOf<kFold, T>;
  T* HWY_RESTRICT elements = static_cast<T*>(data);
  Total* HWY_RESTRICT kept = static_cast<Total*>(totals);
  if (first) {
    for (size_t at = 0; at < columns; ++at) kept[at] = Total(elements[at]);
  }
  for (size_t row = first ? 1 : 0; row < rows; ++row) {
    for (size_t at = 0; at < columns; ++at)
      Advance<kFold>(kept[at], elements[row * columns + at]);
  }
}

template <Fold kFold>
ScanLoops LoopsFor(Dtype dtype) {
  return VisitDtype(dtype, []<typename T>() HWY_ATTR -> ScanLoops {
    if constexpr (!kHasFold<kFold, T>) {
      return {};
    } else {
      using Folded = FoldedAs<kFold, T>;
      return {Across<kFold, Folded>, Down<kFold, Folded>,
              sizeof(TotalOf<kFold, Folded>)};
    }
  });
}

ScanLoops FindLoops(Fold fold, Dtype dtype) {
  return VisitFold(
      fold, [dtype]<Fold kFold>() HWY_ATTR { return LoopsFor<kFold>(dtype); });
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(FindLoops);

ScanLoops ScanLoopsFor(Fold fold, Dtype dtype) {
  return HWY_DYNAMIC_DISPATCH(FindLoops)(fold, dtype);
}

}  // namespace tensord::kernels
#endif
