// One step of a quicksort, out of place.

#ifndef TENSORD_CORE_KERNELS_SORT_SPLIT_H_
#define TENSORD_CORE_KERNELS_SORT_SPLIT_H_

#include <cstdint>

namespace tensord::kernels {

// Copies the items below `pivot` to the front of `to`, in their order, and
// the others to its back, in reverse. Returns how many are below.
int SplitAt(const int32_t* from, int count, int32_t pivot, int32_t* to);
int SplitAt(const int64_t* from, int count, int64_t pivot, int64_t* to);

// The same for any other type, without SIMD.
template <typename Item>
int SplitAt(const Item* from, int count, Item pivot, Item* to) {
  int below = 0;
  for (int i = 0; i < count; ++i) {
    const Item item = from[i];
    // Both ends get the item, and one keeps it: that needs no branch.
    to[below] = item;
    to[count - 1 - i + below] = item;
    below += item < pivot;
  }
  return below;
}

// What SplitAt would return.
int CountBelow(const int32_t* items, int count, int32_t pivot);
int CountBelow(const int64_t* items, int count, int64_t pivot);

template <typename Item>
int CountBelow(const Item* items, int count, Item pivot) {
  int below = 0;
  for (int i = 0; i < count; ++i) below += items[i] < pivot;
  return below;
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SORT_SPLIT_H_
