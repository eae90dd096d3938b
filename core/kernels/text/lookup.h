// Finding strings among others. Callers use the functions of search/search.h,
// which take any dtype.

#ifndef TENSORD_CORE_KERNELS_TEXT_LOOKUP_H_
#define TENSORD_CORE_KERNELS_TEXT_LOOKUP_H_

#include "core/kernels/search/search.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// `set` is a vector with elements.
absl::StatusOr<Tensor> StringsAreIn(const Context& context,
                                    const Tensor& values, const Tensor& set,
                                    bool invert);

absl::StatusOr<Tensor> SearchSortedStrings(const Context& context,
                                           const Tensor& sorted,
                                           const Tensor& values, Side side);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_TEXT_LOOKUP_H_
