// The instructions that multiply bf16 read subnormal numbers as 0, and flush
// subnormal sums to 0. This tells when that changes nothing.

#ifndef TENSORD_CORE_KERNELS_PRIMITIVES_UNDERFLOW_H_
#define TENSORD_CORE_KERNELS_PRIMITIVES_UNDERFLOW_H_

#include "core/tensor/tensor.h"

namespace tensord::kernels {

// Whether an element of two bf16 tensors is subnormal, or a sum of their
// products could be. What it learns of `weight` is kept with it.
absl::StatusOr<bool> MayUnderflow(const Context& context, const Tensor& input,
                                  const Tensor& weight);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_PRIMITIVES_UNDERFLOW_H_
