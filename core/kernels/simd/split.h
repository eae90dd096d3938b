// One step of a quicksort, out of place.

#ifndef TENSORD_CORE_KERNELS_SIMD_SPLIT_H_
#define TENSORD_CORE_KERNELS_SIMD_SPLIT_H_

#include <cstdint>

namespace tensord {

// Copies the items below `pivot` to the front of `to`, in their order, and
// the others to its back, in reverse. Returns how many are below.
int SplitAt(const int32_t* from, int count, int32_t pivot, int32_t* to);
int SplitAt(const int64_t* from, int count, int64_t pivot, int64_t* to);

// The same for any other type, without SIMD.
template <typename Item>
int SplitAt(const Item* from, int count, const Item& pivot, Item* to) {
  int below = 0;
  for (int i = 0; i < count; ++i) {
    // Both ends get the item, and one keeps it: that needs no branch.
    to[below] = to[count - 1 - i + below] = from[i];
    below += from[i] < pivot;
  }
  return below;
}

}  // namespace tensord

#endif  // TENSORD_CORE_KERNELS_SIMD_SPLIT_H_
