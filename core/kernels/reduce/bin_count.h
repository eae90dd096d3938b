// How often each integer occurs in a vector.

#ifndef TENSORD_CORE_KERNELS_REDUCE_BIN_COUNT_H_
#define TENSORD_CORE_KERNELS_REDUCE_BIN_COUNT_H_

#include <cstdint>

#include "core/tensor/tensor.h"

namespace tensord::kernels {

// For each integer from 0 to the largest of `bins`, and for at least
// `min_length` of them, how often it occurs, as i64. `bins` is a vector of
// bools or integers; a negative one is an error.
absl::StatusOr<Tensor> BinCount(const Context& context, const Tensor& bins,
                                int64_t min_length);

// The same, but the sum of its `weights`, as f64. They are real, and as many as
// `bins`. The order of the additions depends on no layout or thread count.
absl::StatusOr<Tensor> BinSum(const Context& context, const Tensor& bins,
                              const Tensor& weights, int64_t min_length);

// Returns visit.operator()<T>() for the unsigned type of the size of an integer
// dtype or bool, which is how bins are read.
template <typename Visit>
auto VisitUnsigned(Dtype dtype, Visit visit) {
  if (SizeOf(dtype) == 1) return visit.template operator()<uint8_t>();
  if (SizeOf(dtype) == 2) return visit.template operator()<uint16_t>();
  if (SizeOf(dtype) == 4) return visit.template operator()<uint32_t>();
  return visit.template operator()<uint64_t>();
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_BIN_COUNT_H_
