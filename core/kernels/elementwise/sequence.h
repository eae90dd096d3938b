// Vectors of evenly spaced numbers. Each is computed from its own position, in
// 64 bits, and then cast, so that no error builds up. One that saturates raises
// the context's alarm.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_SEQUENCE_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_SEQUENCE_H_

#include <cstdint>

#include "absl/numeric/int128.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// The number that a scalar of bool or an integer dtype holds.
absl::int128 WideInteger(const Scalar& integer);

// start + i * step, modulo 2^64 and then read as signed.
absl::StatusOr<Tensor> IntegerSequence(const Context& context, Dtype dtype,
                                       int64_t count, int64_t start,
                                       int64_t step);

// start + i * step.
absl::StatusOr<Tensor> RealSequence(const Context& context, Dtype dtype,
                                    int64_t count, double start, double step);

// From exactly `start` to exactly `stop`, or to one step short of it. An
// integer dtype rounds down and saturates, and between integers it is exact.
absl::StatusOr<Tensor> Linspace(const Context& context, Dtype dtype,
                                int64_t count, const Scalar& start,
                                const Scalar& stop, bool endpoint);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_SEQUENCE_H_
