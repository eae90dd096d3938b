// Pseudo-random tensors from Philox. The key is the seed and the counter
// follows from an element's row-major position, so any thread can compute any
// element.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_RANDOM_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_RANDOM_H_

#include <cstdint>

#include "core/tensor/tensor.h"

namespace tensord::kernels {

enum class Distribution {
  kUniform,  // On [0, 1), with as many random bits as the dtype's significand.
  kNormal,   // With mean 0 and variance 1.
};

// The cost of one element, in the unit of Work::cost_each.
inline constexpr int64_t kRandomCost = 16;

// `type` has a real floating-point dtype.
absl::StatusOr<Tensor> Random(const Context& context, Distribution distribution,
                              const TensorType& type, uint64_t seed);

// Each of the integers in [low, high) is exactly as likely. Unless `type` is
// empty there are some, and its dtype holds them; they do not depend on it.
absl::StatusOr<Tensor> RandomIntegers(const Context& context, int64_t low,
                                      int64_t high, const TensorType& type,
                                      uint64_t seed);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_RANDOM_H_
