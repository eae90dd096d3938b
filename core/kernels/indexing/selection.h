// Reading and writing elements at listed positions. Indexing by tensors, masks,
// take and scatter all come down to one Selection.

#ifndef TENSORD_CORE_KERNELS_INDEXING_SELECTION_H_
#define TENSORD_CORE_KERNELS_INDEXING_SELECTION_H_

#include <cstdint>

#include "absl/types/span.h"
#include "core/kernels/indexing/patch.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// The cost of reaching a listed position, which is seldom in the cache.
inline constexpr int64_t kJumpCost = 4;

// Some elements of a tensor, arranged under the axes of `outer`, `listed` and
// `inner` in turn. An element's distance from the tensor's first one is the sum
// of its three positions, and is known to be in range.
struct Selection {
  Layout outer;
  Tensor listed;  // Row-major i64. Its elements count only if shape() has some.
  Layout inner;
  bool distinct = false;  // Whether it is known that no element repeats.

  Shape shape() const;
};

// Integer indices along one axis of a view, or a mask over as many axes as it
// has, at least one.
struct Selector {
  Tensor tensor;
  int axis = 0;         // The first of those axes.
  int source_axis = 0;  // What errors call it.
};

// The selectors, in the order of their axes, are broadcast together. Their
// shape replaces the axes that they index, and comes after `place` of the
// others. The view's offset counts from the tensor's first element.
absl::StatusOr<Selection> Select(const Context& context, const Layout& view,
                                 absl::Span<const Selector> selectors,
                                 int place);

// `axis` replaced by the axes of `indices`.
absl::StatusOr<Selection> SelectSlices(const Context& context, Layout layout,
                                       const Tensor& indices, int axis);

// For each of `indices`, which has the layout's rank and broadcasts with it
// except along `axis`, the element at that index along the axis.
absl::StatusOr<Selection> SelectAlongAxis(const Context& context, Layout layout,
                                          const Tensor& indices, int axis);

// Each visits the elements that it shows of a row-major tensor, in the order
// that makes for long runs.
void VisitView(const Layout& view, VisitRun visit);
void VisitSelected(const Selection& selection, VisitRun visit);

// The selected elements, as a row-major tensor.
absl::StatusOr<Tensor> Gather(const Context& context, const Tensor& tensor,
                              const Selection& selection);

// Gather of SelectSlices.
absl::StatusOr<Tensor> Take(const Context& context, const Tensor& tensor,
                            const Tensor& indices, int axis);

// Gather of SelectAlongAxis.
absl::StatusOr<Tensor> TakeAlongAxis(const Context& context,
                                     const Tensor& tensor,
                                     const Tensor& indices, int axis);

// What a scatter does with each value, in row-major order.
enum class Combine { kReplace, kAdd, kMin, kMax };

// The edit that combines `values`, fitted and broadcast, into a selection of a
// row-major tensor of type `target`. Bools cannot be added, complex numbers
// have no extremes, and strings can only be replaced. Floats are summed in 64
// bits, and each element is rounded once.
absl::StatusOr<Edit> Scatter(const Context& context, const TensorType& target,
                             Selection selection, Tensor values,
                             Combine combine);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_INDEXING_SELECTION_H_
