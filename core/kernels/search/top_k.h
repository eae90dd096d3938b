// The first k elements of a stable sort, found in one pass when k is small.

#ifndef TENSORD_CORE_KERNELS_SEARCH_TOP_K_H_
#define TENSORD_CORE_KERNELS_SEARCH_TOP_K_H_

#include <cstdint>

#include "core/kernels/sort/order.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// The elements and their indices, as i64. `k` is at most the axis's extent.
absl::StatusOr<Tensors> TopK(const Context& context, const Tensor& tensor,
                             int axis, int64_t k, Direction direction);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SEARCH_TOP_K_H_
