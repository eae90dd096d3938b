// Finds rows by key. All tensors here are vectors, and keys that meet have one
// dtype: string or i64.

#ifndef TENSORD_CORE_KERNELS_TABLE_KEY_INDEX_H_
#define TENSORD_CORE_KERNELS_TABLE_KEY_INDEX_H_

#include "core/tensor/tensor.h"

namespace tensord::kernels {

inline bool IsTypeOfKeys(const TensorType& type) {
  return type.rank() == 1 &&
         (IsString(type.dtype) || type.dtype == Dtype::kI64);
}

// For each of `asked`, its row among the distinct `keys`, or kNoRow. It takes
// O(asked), through an index that is a derived copy of `keys` and follows their
// patches. Where that has no room, it reads all the keys instead.
absl::StatusOr<Tensor> FindRows(const Context& context, const Tensor& keys,
                                const Tensor& asked);

// Brings such `rows` up to date: each of `moved` is now in its row of `places`,
// and the last of a repeated key counts.
absl::Status FollowMoves(const Context& context, const Tensor& moved,
                         const Tensor& places, const Tensor& asked,
                         const Tensor& rows);

// For each key, the position of the first that equals it.
absl::StatusOr<Tensor> FirstOccurrences(const Context& context,
                                        const Tensor& keys);

// BREAKS_TABLE, naming a key that occurs twice.
absl::Status CheckDistinctKeys(const Context& context, const Tensor& keys);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_TABLE_KEY_INDEX_H_
