// Group norm, and batch norm in training, of f32 images: one pass for the means
// and variances, and one for the result, in the order in which the images lie.
//
// Both compute in f64, where the squares of f32 neither overflow nor vanish.
// The sums are of distances from one of the elements, so a large mean costs
// nothing.

#ifndef TENSORD_CORE_KERNELS_NN_CHANNEL_NORM_H_
#define TENSORD_CORE_KERNELS_NN_CHANNEL_NORM_H_

#include <cstdint>

#include "core/tensor/tensor.h"

namespace tensord::kernels {

struct ChannelNorm {
  // So many adjacent channels are standardised together.
  int64_t channels_each = 1;
  bool across_batch = false;  // Otherwise each image is on its own.
  double eps = 0;
};

// Whether `x`, which is [batch, channels, ...], is f32 and has enough pixels to
// repay the sums that are kept for each channel of each image.
bool SuitsChannelNorm(const TensorType& x);

// `x` standardised, times `weight`, plus `bias`. Those have one element or one
// for each channel. It may take over the buffer of an `x` that nothing else
// holds.
absl::StatusOr<Tensor> StandardizeChannels(const Context& context, Tensor x,
                                           const ChannelNorm& norm,
                                           const Tensor& weight,
                                           const Tensor& bias);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_CHANNEL_NORM_H_
