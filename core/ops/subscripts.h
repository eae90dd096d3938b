// NumPy's rules for what stands between the brackets of x[...].

#ifndef TENSORD_CORE_OPS_SUBSCRIPTS_H_
#define TENSORD_CORE_OPS_SUBSCRIPTS_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/kernels/indexing/selection.h"
#include "core/ops/op.h"

namespace tensord::ops {

// A list of subscripts, checked against the shape of a step's first input. It
// applies to any layout of that shape, in two stages: positions, slices and new
// axes give a view, and then the tensor subscripts select from the view.
class Subscripts {
 public:
  // The tensor subscripts are the inputs from `first_tensor` on.
  static absl::StatusOr<Subscripts> Check(
      const google::protobuf::RepeatedPtrField<v1::Subscript>& subscripts,
      const Inputs& inputs, int first_tensor);

  // The shape of what is selected. A mask may leave one extent unknown.
  const Shape& shape() const { return shape_; }

  // A bound on the elements that selecting reads and gives.
  int64_t cost() const { return cost_; }

  // Whether there is no tensor subscript, so that View says it all.
  bool is_view() const { return selectors_.empty(); }

  Layout View(const Layout& layout) const;

  // Only if there are tensor subscripts.
  absl::StatusOr<kernels::Selection> Select(
      const Context& context, Layout layout,
      absl::Span<const Tensor> tensors) const;

 private:
  // What becomes of the next axis.
  struct Cut {
    enum Kind { kSlice, kDrop, kNew };
    Kind kind = kSlice;
    int64_t start = 0;
    int64_t count = 1;
    int64_t step = 1;
  };

  // A Selector without its tensor.
  struct Place {
    int axis = 0;
    int source_axis = 0;
  };

  class Checker;

  absl::InlinedVector<Cut, 4> cuts_;
  absl::InlinedVector<Place, 2> selectors_;
  int place_ = 0;  // The first of the tensors' axes in shape_.
  Shape shape_;
  int64_t cost_ = 0;
};

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_SUBSCRIPTS_H_
