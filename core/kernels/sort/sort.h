// Stable sorts along an axis, in the order of order.h. In the results that axis
// is the contiguous one, except in sorted strings.

#ifndef TENSORD_CORE_KERNELS_SORT_SORT_H_
#define TENSORD_CORE_KERNELS_SORT_SORT_H_

#include <cstdint>

#include "core/kernels/sort/order.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

absl::StatusOr<Tensor> Sort(const Context& context, const Tensor& tensor,
                            int axis, Direction direction);

// The indices, as i64, that put the elements in order.
absl::StatusOr<Tensor> ArgSort(const Context& context, const Tensor& tensor,
                               int axis, Direction direction);

// The cost of each element, in the unit of Work::cost_each, when rows of
// `length` are sorted or searched.
int64_t OrderingCost(int64_t length);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SORT_SORT_H_
