// The rule of implicit casts: a number that takes the dtype of a tensor which
// it joins may be rounded to the nearest float, and must not change otherwise.
//
// So an integer must not wrap, bool and the integer dtypes take only the whole
// numbers that they hold, a finite number must not become an infinity, and only
// a complex dtype takes an imaginary part.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_FITTING_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_FITTING_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// VALUE_OUT_OF_RANGE, naming both, if `dtype` would change `number`.
absl::Status CheckUnchanged(const Scalar& number, Dtype dtype);

// AsDtype, unless CheckUnchanged refuses an element: then the error for the
// first such. Elements are looked at only if their dtype has some that could be
// refused. No string becomes a number, nor a number a string.
absl::StatusOr<Tensor> Fitted(const Context& context, Tensor tensor,
                              Dtype dtype);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_FITTING_H_
