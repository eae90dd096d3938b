// Pages through a table's rows in the order of their keys.

#ifndef TENSORD_CORE_KERNELS_TABLE_KEY_ORDER_H_
#define TENSORD_CORE_KERNELS_TABLE_KEY_ORDER_H_

#include <cstdint>

#include "core/tensor/tensor.h"

namespace tensord::kernels {

struct KeyPage {
  int64_t limit = 0;
  const Tensor* after = nullptr;  // A vector of one key, or null for the start.
  const Tensor* mask = nullptr;   // A bool for each row, or null for all.
};

// The rows of the page's keys, which are distinct strings or i64. Their order
// is a derived copy that follows patches, so only the first page sorts them.
// Where that has no room, each page reads all the keys instead.
absl::StatusOr<Tensor> RowsOfPage(const Context& context, const Tensor& keys,
                                  const KeyPage& page);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_TABLE_KEY_ORDER_H_
