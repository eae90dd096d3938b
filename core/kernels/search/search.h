// Finding elements by their value, in the order of order.h. For IsIn and Unique
// a NaN equals nothing, not even itself.

#ifndef TENSORD_CORE_KERNELS_SEARCH_SEARCH_H_
#define TENSORD_CORE_KERNELS_SEARCH_SEARCH_H_

#include "core/tensor/tensor.h"

namespace tensord::kernels {

// Where a value goes among its equals.
enum class Side { kLeft, kRight };

// For each of `values`, the index at which it would go into the vector `sorted`
// of the same dtype, as i64.
absl::StatusOr<Tensor> SearchSorted(const Context& context,
                                    const Tensor& sorted, const Tensor& values,
                                    Side side);

// For each of `values`, whether `set` holds it, or with `invert`, lacks it. The
// two have one dtype, unless `set` is empty.
absl::StatusOr<Tensor> IsIn(const Context& context, const Tensor& values,
                            const Tensor& set, bool invert);

// Where each run of equal elements starts in the vector `sorted`, followed by
// the vector's length, as i64.
absl::StatusOr<Tensor> RunBounds(const Context& context, const Tensor& sorted);

// What Unique gives after the values, in this order, as i64.
struct UniqueExtras {
  bool indices = false;  // Where each value first occurs, in row-major order.
  bool inverse = false;  // For each element, its index among the values.
  bool counts = false;   // How often each value occurs.
};

// The distinct elements in ascending order, each as it first occurs.
absl::StatusOr<Tensors> Unique(const Context& context, const Tensor& tensor,
                               UniqueExtras extras);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SEARCH_SEARCH_H_
