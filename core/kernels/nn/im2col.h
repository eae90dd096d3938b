// Convolutions as matrix products with their windows laid out as rows. These
// take any shape, f64, and weights that are not finite, so they run what oneDNN
// cannot. Images come as Pixels, in the dtype of the sums.

#ifndef TENSORD_CORE_KERNELS_NN_IM2COL_H_
#define TENSORD_CORE_KERNELS_NN_IM2COL_H_

#include "core/kernels/nn/epilogue.h"
#include "core/kernels/nn/windows.h"

namespace tensord::kernels {

// `bias` is a ChannelVector.
absl::Status ConvolveByIm2col(const Context& context,
                              const ConvolutionShape& shape,
                              const Tensor& pixels, const Tensor& weight,
                              const Tensor& bias, const Epilogue& epilogue);

// The transposed convolution, of `pixels` of the output's shape.
absl::Status ConvolveBackByCol2im(const Context& context,
                                  const ConvolutionShape& shape,
                                  const Tensor& pixels, const Tensor& weight,
                                  const Epilogue& epilogue);

// The gradient of the weight, where `factors` is that of the output.
absl::StatusOr<Tensor> CorrelateByIm2col(const Context& context,
                                         const ConvolutionShape& shape,
                                         const Tensor& pixels,
                                         const Tensor& factors);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_IM2COL_H_
