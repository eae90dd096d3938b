// oneDNN's primitives for a convolution of dense images with their channels
// last. They take f32, bf16 or f16, and give f32.

#ifndef TENSORD_CORE_KERNELS_NN_CONVOLUTION_PRIMITIVE_H_
#define TENSORD_CORE_KERNELS_NN_CONVOLUTION_PRIMITIVE_H_

#include <memory>

#include "core/kernels/nn/windows.h"
#include "core/kernels/primitives/primitive.h"

namespace tensord::kernels {

// That for one thread, or null if oneDNN has no fast one. Forward it takes a
// bias. `shape` is batched.
absl::StatusOr<std::shared_ptr<const Primitive>> ConvolutionPrimitive(
    const ConvolutionShape& shape, Flow flow, Dtype dtype);

// Likewise for the gradient of the weight, in f32 on `threads`.
absl::StatusOr<std::shared_ptr<const Primitive>> WeightGradientPrimitive(
    const ConvolutionShape& shape, int threads);

// The weight's shape as the primitives see it: any groups are a first axis.
Shape GroupedWeightShape(const ConvolutionShape& shape);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_CONVOLUTION_PRIMITIVE_H_
