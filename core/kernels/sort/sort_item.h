// An order key and an index packed into one integer. No two are equal, so any
// sort of such items is stable.

#ifndef TENSORD_CORE_KERNELS_SORT_SORT_ITEM_H_
#define TENSORD_CORE_KERNELS_SORT_SORT_ITEM_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/kernels/sort/order.h"
#include "hwy/base.h"
#include "hwy/contrib/sort/vqsort.h"

namespace tensord::kernels {

using ComplexItem = std::array<int64_t, 4>;

// Returns visit.operator()<Item>() for the smallest Item that holds a Key and
// an index below `length`.
template <typename Key, typename Visit>
auto VisitItem(int64_t length, Visit visit) {
  if constexpr (std::is_same_v<Key, ComplexKey>) {
    return visit.template operator()<ComplexItem>();
  } else {
    if constexpr (sizeof(Key) == 4) {
      if (length <= int64_t{1} << 32)
        return visit.template operator()<int64_t>();
    }
    return visit.template operator()<hwy::uint128_t>();
  }
}

template <typename Item, typename Key>
Item Pack(const Key& key, int64_t index) {
  if constexpr (std::is_same_v<Item, int64_t>) {
    return int64_t{key} << 32 | index;
  } else if constexpr (std::is_same_v<Item, hwy::uint128_t>) {
    return {
        .lo = static_cast<uint64_t>(index),
        .hi = static_cast<uint64_t>(key ^ std::numeric_limits<int64_t>::min())};
  } else {
    return {key[0], key[1], key[2], index};
  }
}

inline int64_t IndexIn(int64_t item) { return item & 0xffffffff; }
inline int64_t IndexIn(const hwy::uint128_t& item) { return item.lo; }
inline int64_t IndexIn(const ComplexItem& item) { return item.back(); }

inline int32_t KeyIn(int64_t item) { return item >> 32; }
inline int64_t KeyIn(const hwy::uint128_t& item) {
  return item.hi ^ std::numeric_limits<int64_t>::min();
}
inline ComplexKey KeyIn(const ComplexItem& item) {
  return {item[0], item[1], item[2]};
}

// Sorts items, or bare integer keys.
template <typename Item>
void SortItems(Item* items, int64_t count) {
  if constexpr (std::is_same_v<Item, ComplexItem>) {
    std::sort(items, items + count);
  } else {
    hwy::VQSort(items, count, hwy::SortAscending());
  }
}

// Puts the item at `position` that a sort would, with all lower ones before it.
template <typename Item>
void SelectItem(Item* items, int64_t count, int64_t position) {
  if constexpr (std::is_same_v<Item, ComplexItem>) {
    std::nth_element(items, items + position, items + count);
  } else {
    hwy::VQSelect(items, count, position, hwy::SortAscending());
  }
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SORT_SORT_ITEM_H_
