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
HWY_INLINE T Advance(Total& total, T element) {
  if constexpr (kFold == Fold::kSum) {
    total += Total(element);
  } else if constexpr (kFold != Fold::kProduct) {
    // Apart from the test for NaN, this is one instruction.
    const bool beyond = kFold == Fold::kMin ? element < total : element > total;
    total = beyond ? element : total;
    if (std::isnan(element)) [[unlikely]] {
      total = element;
    }
  } else if constexpr (kIsComplex<T>) {
    total = Multiply(total, element);
  } else if constexpr (std::is_integral_v<T>) {
    total = uint64_t{total} * element;
  } else {
    total *= element;
  }
  return T(total);
}

// Sums four rows of f32 from column `at` on, four columns at a time, and
// returns where that is. Converting one element at a time would take longer
// than its addition.
HWY_INLINE size_t SumFourRows([[maybe_unused]] const float* in,
                              [[maybe_unused]] float* out,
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
    for (int i = 0; i < 4; ++i) square[i] = hn::LoadU(d, in + i * columns + at);
    transpose();
    for (auto& column : square) {
      total = hn::Add(total, hn::PromoteTo(wide, column));
      column = hn::DemoteTo(d, total);
    }
    transpose();
    for (int i = 0; i < 4; ++i)
      hn::StoreU(square[i], d, out + i * columns + at);
  }
  hn::StoreU(total, wide, totals);
#endif
  return at;
}

template <Fold kFold, size_t kRows, typename T>
HWY_INLINE void ScanTogether(const T* in, size_t columns, bool first,
                             TotalOf<kFold, T>* kept, T* out) {
  using Total = TotalOf<kFold, T>;
  Total totals[kRows];
  for (size_t row = 0; row < kRows; ++row) {
    if (first) out[row * columns] = in[row * columns];
    totals[row] = first ? Total(in[row * columns]) : kept[row];
  }
  size_t at = first ? 1 : 0;
  if constexpr (kFold == Fold::kSum && std::is_same_v<T, float> && kRows == 4) {
    if (columns > 8) at = SumFourRows(in, out, columns, at, totals);
  }
  HWY_UNROLL(1)
  for (; at < columns; ++at) {
    HWY_UNROLL(4)
    for (size_t row = 0; row < kRows; ++row)
      out[row * columns + at] =
          Advance<kFold>(totals[row], in[row * columns + at]);
  }
  for (size_t row = 0; row < kRows; ++row) kept[row] = totals[row];
}

template <Fold kFold, typename T>
void Across(const void* input, size_t rows, size_t columns, bool first,
            void* totals, void* output) {
  const T* const in = static_cast<const T*>(input);
  T* const out = static_cast<T*>(output);
  auto* const kept = static_cast<TotalOf<kFold, T>*>(totals);
  size_t row = 0;
  for (; row + kRowsScannedTogether <= rows; row += kRowsScannedTogether) {
    ScanTogether<kFold, kRowsScannedTogether>(
        in + row * columns, columns, first, kept + row, out + row * columns);
  }
  HWY_UNROLL(1)
  for (; row < rows; ++row)
    ScanTogether<kFold, 1>(in + row * columns, columns, first, kept + row,
                           out + row * columns);
}

template <Fold kFold, typename T>
void Down(const void* HWY_RESTRICT input, size_t rows, size_t columns,
          bool first, void* HWY_RESTRICT totals, void* HWY_RESTRICT output) {
  using Total = TotalOf<kFold, T>;
  const T* const in = static_cast<const T*>(input);
  T* const out = static_cast<T*>(output);
  Total* const kept = static_cast<Total*>(totals);
  if (first) {
    for (size_t at = 0; at < columns; ++at) kept[at] = Total(out[at] = in[at]);
  }
  for (size_t row = first ? 1 : 0; row < rows; ++row) {
    for (size_t at = 0; at < columns; ++at)
      out[row * columns + at] =
          Advance<kFold>(kept[at], in[row * columns + at]);
  }
}

template <Fold kFold>
ScanLoops LoopsFor(Dtype dtype) {
  return VisitDtype(dtype, []<typename T>() HWY_ATTR -> ScanLoops {
    if constexpr (!HasFold<kFold, T>()) {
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
