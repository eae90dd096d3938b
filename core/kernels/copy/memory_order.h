// Tensors that are dense in some order of their axes other than row-major, such
// as images with their channels last. An order lists the axes from the one with
// the longest stride to the one with the shortest.

#ifndef TENSORD_CORE_KERNELS_COPY_MEMORY_ORDER_H_
#define TENSORD_CORE_KERNELS_COPY_MEMORY_ORDER_H_

#include "core/tensor/tensor.h"

namespace tensord::kernels {

// The order in which `layout` lies; row-major if it is broadcast.
Axes MemoryOrder(const Layout& layout);

Layout LayoutInOrder(ShapeView shape, const Axes& order);

// Tensor::Allocate, in that order.
absl::StatusOr<Tensor> AllocateInOrder(const Context& context, Dtype dtype,
                                       ShapeView shape, const Axes& order);

// `tensor` if it is dense in that order, else a copy that is.
absl::StatusOr<Tensor> InOrder(const Context& context, const Tensor& tensor,
                               const Axes& order);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_COPY_MEMORY_ORDER_H_
