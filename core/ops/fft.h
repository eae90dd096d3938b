// Discrete Fourier transforms, and the order and values of their frequencies.

#ifndef TENSORD_CORE_OPS_FFT_H_
#define TENSORD_CORE_OPS_FFT_H_

#include "core/ops/op.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckFft(const v1::Fft& op, const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckFftShift(const v1::FftShift& op,
                                        const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckIfftShift(const v1::FftShift& op,
                                         const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckFftFrequencies(const v1::FftFrequencies& op,
                                              const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckRfftFrequencies(const v1::FftFrequencies& op,
                                               const Inputs& inputs);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_FFT_H_
