// Partial sorts along an axis, in the order of order.h, in linear time. In the
// results that axis is the contiguous one.
//
// The order between the wanted positions follows from the row and those
// positions alone: not from the layout, the thread count or the CPU. And
// Partition gives exactly the elements at the indices that ArgPartition gives.

#ifndef TENSORD_CORE_KERNELS_SORT_PARTITION_H_
#define TENSORD_CORE_KERNELS_SORT_PARTITION_H_

#include <cstdint>

#include "absl/types/span.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// Each of the positions `kth`, which ascend and are within the axis, gets what
// a sort would put there, with nothing larger before it and nothing smaller
// after.
absl::StatusOr<Tensor> Partition(const Context& context, const Tensor& tensor,
                                 int axis, absl::Span<const int64_t> kth);

// The indices, as i64, that partition the elements.
absl::StatusOr<Tensor> ArgPartition(const Context& context,
                                    const Tensor& tensor, int axis,
                                    absl::Span<const int64_t> kth);

// The cost of each element, in the unit of Work::cost_each, for that many
// positions.
int64_t PartitionCost(int64_t positions);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SORT_PARTITION_H_
