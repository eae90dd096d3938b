// Pooling and interpolation. Each works along one axis after another, in
// whichever order the tensor lies in memory, and keeps that order.

#ifndef TENSORD_CORE_KERNELS_NN_RESAMPLE_H_
#define TENSORD_CORE_KERNELS_NN_RESAMPLE_H_

#include <cstdint>
#include <functional>

#include "absl/container/inlined_vector.h"
#include "core/kernels/nn/taps.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

struct ResampledAxis {
  int axis;
  int64_t extent;     // Of the result.
  int64_t most_taps;  // For the cost alone.
  std::function<Taps(int64_t position)> taps;
};

struct Resampling {
  bool maximum = false;  // The largest of the taps, or a NaN; else their sum.
  absl::InlinedVector<ResampledAxis, 3> axes;  // In ascending order.
};

// Tensors are f32 or f64.
absl::StatusOr<Tensor> Resample(const Context& context, Tensor x,
                                const Resampling& how);

// The gradient of x, given that of the result. Of equal maxima, the first in
// row-major order gets it.
absl::StatusOr<Tensor> ResampleGradient(const Context& context, Tensor gradient,
                                        const Tensor& x, const Resampling& how);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_RESAMPLE_H_
