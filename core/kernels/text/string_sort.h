// Sorts strings with the sort for integers: by eight bytes at a time, and then
// each group that ties by its next eight. Bytes that a whole group shares are
// skipped. Callers use the functions of sort/sort.h, which take any dtype.

#ifndef TENSORD_CORE_KERNELS_TEXT_STRING_SORT_H_
#define TENSORD_CORE_KERNELS_TEXT_STRING_SORT_H_

#include "core/kernels/sort/order.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

absl::StatusOr<Tensor> ArgSortStrings(const Context& context,
                                      const Tensor& strings, int axis,
                                      Direction direction);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_TEXT_STRING_SORT_H_
