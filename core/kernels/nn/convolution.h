// Convolutions, and the two products that their gradients and their transposes
// come down to. They work with the channels last in memory, and leave their
// results so: from layer to layer, nothing is reordered.

#ifndef TENSORD_CORE_KERNELS_NN_CONVOLUTION_H_
#define TENSORD_CORE_KERNELS_NN_CONVOLUTION_H_

#include "core/kernels/elementwise/deferred.h"
#include "core/kernels/nn/windows.h"

namespace tensord::kernels {

// The convolution in `dtype`. `bias` may be null.
absl::StatusOr<Deferred> Convolve(const Context& context,
                                  const ConvolutionShape& shape,
                                  const Tensor& input, const Tensor& weight,
                                  const Tensor* bias, Dtype dtype);

// The transposed convolution, likewise: from something of the output's shape to
// the input's.
absl::StatusOr<Deferred> ConvolveBack(const Context& context,
                                      const ConvolutionShape& shape,
                                      const Tensor& output,
                                      const Tensor& weight, const Tensor* bias,
                                      Dtype dtype);

// The gradient of the weight, given that of the output. `dtype` is f32 or f64.
absl::StatusOr<Tensor> CorrelateWindows(const Context& context,
                                        const ConvolutionShape& shape,
                                        const Tensor& input,
                                        const Tensor& output, Dtype dtype);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_CONVOLUTION_H_
