// The gradient of a convolution's weight, by oneDNN.

#ifndef TENSORD_CORE_KERNELS_NN_DNNL_CORRELATION_H_
#define TENSORD_CORE_KERNELS_NN_DNNL_CORRELATION_H_

#include <optional>

#include "core/kernels/nn/windows.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// `pixels` is the input and `factors` the gradient of the output, both as
// Pixels of f32, and not empty. Gives nothing if oneDNN has no fast kernel.
absl::StatusOr<std::optional<Tensor>> CorrelateByDnnl(
    const Context& context, const ConvolutionShape& shape, const Tensor& pixels,
    const Tensor& factors);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_DNNL_CORRELATION_H_
