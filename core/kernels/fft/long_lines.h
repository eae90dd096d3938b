// Transforms of lines that are too long for a panel.
//
// Such a line is seen as a matrix. Its columns are transformed, multiplied by
// roots of unity and written as rows, and then the new columns are transformed:
// Bailey's four steps, in two passes over memory. So even one line fills every
// lane and every thread. A length without a fitting divisor goes through
// Bluestein's convolution.

#ifndef TENSORD_CORE_KERNELS_FFT_LONG_LINES_H_
#define TENSORD_CORE_KERNELS_FFT_LONG_LINES_H_

#include "core/kernels/fft/fourier.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// As TransformLines, but `to` is contiguous, and apart from `from`.
template <typename T>
absl::Status TransformLongLines(const Context& context,
                                const Transform& transform, const Tensor& from,
                                const Tensor& to);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_FFT_LONG_LINES_H_
