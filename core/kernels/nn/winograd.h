// 3x3 convolutions by Winograd's F(2x2, 3x3), which takes 16 multiplications
// for four pixels instead of 36 (Lavin and Gray, "Fast algorithms for
// convolutional neural networks"). They may be dilated, and have a third axis.
//
// Larger tiles would take fewer still. But this one only adds, subtracts and
// halves, so small integers stay exact, and a result depends on no pixel
// outside its own window, not even through rounding.

#ifndef TENSORD_CORE_KERNELS_NN_WINOGRAD_H_
#define TENSORD_CORE_KERNELS_NN_WINOGRAD_H_

#include "core/kernels/nn/epilogue.h"
#include "core/kernels/nn/windows.h"

namespace tensord::kernels {

// Whether it applies, and beats oneDNN on the CPUs that have been measured.
// That never depends on the batch size.
bool SuitsWinograd(const ConvolutionShape& shape, Dtype dtype);

// `pixels` is the input as a row-major [pixels, channels], and `bias` a dense
// vector. Returns false, with the sums undefined, if any is not finite: the
// subtractions turn infinities into NaN.
absl::StatusOr<bool> ConvolveByWinograd(
    const Context& context, const ConvolutionShape& shape, const Tensor& pixels,
    const Tensor& weight, const Tensor& bias, const Epilogue& epilogue);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_WINOGRAD_H_
