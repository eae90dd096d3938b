// Where a tensor differs from the one that it replaces.

#ifndef TENSORD_SERVER_PERSISTENCE_DIFFERENCE_H_
#define TENSORD_SERVER_PERSISTENCE_DIFFERENCE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/kernels/indexing/patch.h"
#include "core/tensor/tensor.h"

namespace tensord::persistence {

// Adjacent elements, in row-major order.
struct ElementRun {
  int64_t begin = 0;
  int64_t count = 0;

  int64_t end() const { return begin + count; }
};

// In order, and apart from each other.
using ElementRuns = std::vector<ElementRun>;

// The elements that are changed, added or dropped. Nothing if the tensor is
// better saved whole.
using Difference = std::optional<ElementRuns>;

// Whether it is saved with fewer elements than it has.
bool IsBroadcast(const Tensor& tensor);

// It takes time in proportion to what the patch changes. For a broadcast base,
// it holds only if the patch's result is still one.
Difference DifferenceOf(const kernels::Patch& patch, const Tensor& base);
// It is known only where `tensor` is `base`, or its beginning.
Difference DifferenceOf(const Tensor& tensor, const Tensor& base);

// The part of `runs` that a tensor of `count` elements has.
ElementRuns Clipped(absl::Span<const ElementRun> runs, int64_t count);
// Those that have to be saved of it.
ElementRuns RunsToSave(const Difference& difference, int64_t count);

int64_t CountIn(absl::Span<const ElementRun> runs);

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_DIFFERENCE_H_
