// From indices and masks to positions in a buffer. Every result is a row-major
// i64 tensor.

#ifndef TENSORD_CORE_KERNELS_INDEXING_POSITIONS_H_
#define TENSORD_CORE_KERNELS_INDEXING_POSITIONS_H_

#include <cstdint>

#include "core/tensor/tensor.h"

namespace tensord::kernels {

// An axis that is indexed. Errors call it by its `number`.
struct IndexedAxis {
  int number = 0;
  int64_t extent = 0;
  int64_t stride = 1;
};

// INDEX_OUT_OF_RANGE, with the index, the axis and the extent.
absl::Status IndexOutOfRange(const Scalar& index, const IndexedAxis& axis);

// For each of `indices`, which has an integer dtype and may count from the end,
// its distance from the start of `axis`. The error names the first index that
// is out of range. The result may share the buffer of `indices`.
absl::StatusOr<Tensor> PositionsAlong(const Context& context,
                                      const Tensor& indices,
                                      const IndexedAxis& axis);

// The row-major numbers of the elements of `tensor` that are not zero.
absl::StatusOr<Tensor> FlatNonzero(const Context& context,
                                   const Tensor& tensor);

// layout.PositionOf(number) for each of `numbers`, a row-major i64 tensor.
absl::StatusOr<Tensor> PositionsIn(const Context& context, const Layout& layout,
                                   Tensor numbers);

// For each axis, the indices of the elements that are not zero.
absl::StatusOr<Tensors> Nonzero(const Context& context, const Tensor& tensor);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_INDEXING_POSITIONS_H_
