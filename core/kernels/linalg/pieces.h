// How the work on one matrix is cut up for the pool. The cuts depend on shapes
// alone, so no result depends on the number of threads.

#ifndef TENSORD_CORE_KERNELS_LINALG_PIECES_H_
#define TENSORD_CORE_KERNELS_LINALG_PIECES_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/runtime/context.h"

namespace tensord::kernels {

// Adjacent rows or columns.
struct Strip {
  int64_t end() const { return first + count; }

  int64_t first;
  int64_t count;
};

// The length of an even number of near-equal pieces of `extent`, each about
// `most` or less, and a whole number of BLAS's micro-tiles.
int64_t PieceLength(int64_t extent, int64_t most);

// Covers [0, extent) with calls of `task` for strips of `length`, in parallel.
// Each row or column costs `cost_each`. Gives the error of any that fails.
absl::Status ForEachStrip(const Context& context, int64_t extent,
                          int64_t length, int64_t cost_each,
                          absl::FunctionRef<absl::Status(Strip)> task);

// A matrix whose first `diagonal` columns are factored, a panel at a time.
struct Panels {
  // Wide panels make for efficient products, but are slow to factor.
  static int64_t WidthFor(int64_t diagonal);

  int64_t rows;
  int64_t columns;
  int64_t diagonal;
  int64_t width = WidthFor(diagonal);
};

// Calls factor(panel) for each panel, and update(panel, later) for all columns
// after it. A panel is factored on one thread, so that is done while the other
// threads are still updating with the panel before it: a look-ahead of one.
absl::Status FactorByPanels(
    const Context& context, const Panels& panels,
    absl::FunctionRef<absl::Status(Strip panel)> factor,
    absl::FunctionRef<absl::Status(Strip panel, Strip later)> update);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_PIECES_H_
