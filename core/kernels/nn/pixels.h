// The loops of convolutions that run along the channels of a few pixels.

#ifndef TENSORD_CORE_KERNELS_NN_PIXELS_H_
#define TENSORD_CORE_KERNELS_NN_PIXELS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

// For each channel, `bias` plus the sum of pixels[i] times row i of `weights`,
// whose rows are dense. All are in its dtype, f32 or f64.
void WeighPixels(const std::byte* const* pixels, const Matrix& weights,
                 const std::byte* bias, std::byte* sums);

// Winograd's transform of 4x4 pixels, to 16 points that lie `stride` apart.
void ToWinograd(const std::array<const float*, 16>& pixels, int64_t channels,
                float* points, int64_t stride);

// From 16 points to 2x2 pixels, plus `bias`. Returns false if any is not
// finite.
bool FromWinograd(const float* points, int64_t stride, const float* bias,
                  int64_t channels, const std::array<float*, 4>& pixels);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_PIXELS_H_
