// Set functions for integers that lie close together, such as labels and row
// numbers. A table with an entry for each integer in their range takes the
// place of sorting and searching.

#ifndef TENSORD_CORE_KERNELS_SEARCH_KEY_TABLE_H_
#define TENSORD_CORE_KERNELS_SEARCH_KEY_TABLE_H_

#include <optional>

#include "core/kernels/search/search.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// Each is the function of search.h, or nothing if a table does not suit. `set`
// is a vector with elements, and the other tensors are contiguous.
absl::StatusOr<std::optional<Tensor>> IsInByTable(const Context& context,
                                                  const Tensor& values,
                                                  const Tensor& set,
                                                  bool invert);
absl::StatusOr<std::optional<Tensors>> UniqueByTable(const Context& context,
                                                     const Tensor& tensor,
                                                     UniqueExtras extras);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SEARCH_KEY_TABLE_H_
