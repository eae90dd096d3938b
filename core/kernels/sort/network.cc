#include "core/kernels/sort/network.h"

#include <algorithm>
#include <cstddef>

#include "core/kernels/copy/move.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/sort/network.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Orders each row's items in two columns.
template <typename Item>
HWY_INLINE void CompareAndSwap(Item* lower, Item* upper) {
  const hn::ScalableTag<Item> d;
  for (int i = 0; i < kNetworkRows; i += hn::Lanes(d)) {
    const auto a = hn::Load(d, lower + i);
    const auto b = hn::Load(d, upper + i);
    hn::Store(hn::Min(a, b), d, lower + i);
    hn::Store(hn::Max(a, b), d, upper + i);
  }
}

// Batcher's odd-even merge sort, which merges sorted runs in pairs.
template <typename Item>
void SortColumns(Item* items, int rows, int length) {
  HWY_ALIGN Item columns[kLongestNetwork][kNetworkRows];
  if (rows < kNetworkRows) {
    for (int i = 0; i < length; ++i) std::ranges::fill(columns[i], 0);
  }
  auto* const by_row = reinterpret_cast<std::byte*>(items);
  auto* const by_column = reinterpret_cast<std::byte*>(columns);
  Transpose(sizeof(Item), by_row, length, by_column, kNetworkRows, length,
            rows);
  for (int run = 1; run < length; run *= 2) {
    for (int gap = run; gap >= 1; gap /= 2) {
      for (int first = gap % run; first + gap < length; first += 2 * gap) {
        for (int i = first; i < std::min(first + gap, length - gap); ++i) {
          const bool same_merge = (i ^ (i + gap)) < 2 * run;
          if (same_merge) CompareAndSwap(columns[i], columns[i + gap]);
        }
      }
    }
  }
  Transpose(sizeof(Item), by_column, kNetworkRows, by_row, length, rows,
            length);
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

void SortByNetwork(int32_t* items, int rows, int length) {
  HWY_EXPORT_T(Table, SortColumns<int32_t>);
  HWY_DYNAMIC_DISPATCH_T(Table)(items, rows, length);
}

void SortByNetwork(int64_t* items, int rows, int length) {
  HWY_EXPORT_T(Table, SortColumns<int64_t>);
  HWY_DYNAMIC_DISPATCH_T(Table)(items, rows, length);
}

}  // namespace tensord::kernels
#endif
