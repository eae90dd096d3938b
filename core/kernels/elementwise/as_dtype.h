// Casts for kernels that move elements and compute nothing else.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_AS_DTYPE_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_AS_DTYPE_H_

#include <utility>

#include "core/kernels/elementwise/expression.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// `tensor` in `dtype`, in any layout. Broadcast axes stay broadcast, so the
// cost is that of the elements that really exist.
inline absl::StatusOr<Tensor> AsDtype(const Context& context, Tensor tensor,
                                      Dtype dtype, Alarm alarm = {}) {
  if (tensor.dtype() == dtype) return tensor;
  ABSL_ASSIGN_OR_RETURN(
      const Tensor cast,
      Evaluate(context,
               Cast(tensor.View(tensor.layout().Unbroadcast()), dtype, alarm)));
  return cast.View(cast.layout().BroadcastTo(tensor.shape()));
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_AS_DTYPE_H_
