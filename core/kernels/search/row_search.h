// Finds the rows of a matrix that have the best scores, exactly, while reading
// as little of it as it can. Many searches share one pass.
//
// Bounds rule rows out: first by masks, then by 8-bit codes, and then by the
// rows' own elements. They never give a result. The few rows that are left are
// scored by the caller, so no score depends on how its row was found.

#ifndef TENSORD_CORE_KERNELS_SEARCH_ROW_SEARCH_H_
#define TENSORD_CORE_KERNELS_SEARCH_ROW_SEARCH_H_

#include <cstdint>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/types/span.h"
#include "core/kernels/search/score_bounds.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

struct RowSearch {
  Query query;
  int64_t k = 1;  // At least 1.
  // The scores of some rows, as a vector, within the formula's bounds. It gets
  // a vector of their ascending numbers, perhaps empty, on the calling thread.
  absl::AnyInvocable<absl::StatusOr<Tensor>(const Context&, const Tensor& rows)
                         const>
      score;
};

// For each search, what TopK would give on the scores of all selected rows: at
// most k scores, and their positions among those rows. `matrix` has real
// floats, and rows of at most kMostSearchWidth adjacent elements.
absl::StatusOr<std::vector<Tensors>> SearchRows(
    const Context& context, const Tensor& matrix,
    absl::Span<const RowSearch> searches);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SEARCH_ROW_SEARCH_H_
