// The loops between the elements of one dtype and their directed order keys.
// Behind them, sorting and top_k are compiled per key type, not per dtype.

#ifndef TENSORD_CORE_KERNELS_SORT_KEY_LOOPS_H_
#define TENSORD_CORE_KERNELS_SORT_KEY_LOOPS_H_

#include <cstdint>
#include <variant>

#include "core/kernels/sort/order.h"
#include "core/tensor/dtype.h"

namespace tensord::kernels {

template <typename Key>
struct KeyLoops {
  // Returns whether `decode` would give other bits for some element, as it may
  // for -0.0 and NaN.
  bool (*encode)(const void* elements, int64_t count, Direction direction,
                 Key* keys) = nullptr;

  // Null for complex dtypes.
  void (*decode)(const Key* keys, int64_t count, Direction direction,
                 void* elements) = nullptr;

  // Gives the zeros and NaNs of `sorted`, which is decoded, the bits and the
  // order that they have in `original`. Null unless the dtype is a real float.
  void (*restore)(const void* original, int64_t count, Direction direction,
                  void* sorted) = nullptr;

  // Lists the positions of the elements whose key is below the limit of the
  // same position, and returns how many there are. It sets at least their
  // `keys`. Fast when there are few.
  int (*find_below)(const void* elements, int count, Direction direction,
                    const Key* limits, Key* keys, int* positions) = nullptr;
};

using AnyKeyLoops =
    std::variant<KeyLoops<int32_t>, KeyLoops<int64_t>, KeyLoops<ComplexKey>>;

AnyKeyLoops KeyLoopsOf(Dtype dtype);

// Only `encode` and `decode`, for a finer order in which no two real floats
// share a key: -0.0 is below 0.0, and NaNs differ by their bits.
AnyKeyLoops LosslessKeyLoopsOf(Dtype dtype);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SORT_KEY_LOOPS_H_
