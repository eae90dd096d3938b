// The loops of channel_norm.h.

#ifndef TENSORD_CORE_KERNELS_NN_CHANNEL_LOOPS_H_
#define TENSORD_CORE_KERNELS_NN_CHANNEL_LOOPS_H_

#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

// `x` is f32 [pixels, channels], with dense rows or dense columns. The arrays
// have an element for each channel.

// The sums of x - origin, and of its squares.
void SumDistances(const Matrix& x, const double* origins, double* sums,
                  double* squares);

// Writes (x - mean) * scale + bias to `to`, which is laid out as `x`, or is it.
void ScaleDistances(const Matrix& x, const double* means, const double* scales,
                    const double* biases, float* to);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_CHANNEL_LOOPS_H_
