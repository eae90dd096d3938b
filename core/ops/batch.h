// What a batch rule is. Several callers' rows can be joined along the first
// axis of some of a step's inputs, which are then "batched". An op's rule,
//
//   bool BatchLinear(const Batch& batch) { return batch.SparesLast(1); }
//
// says whether the step keeps them apart: whether, for any number of rows, row
// i of each result depends only on row i of the batched inputs and on the other
// inputs. False is always safe. The step has passed its check.
//
// `size`, `reshape` and `broadcast_to` need no rule: core/program/joint_steps.h
// joins them by their types.

#ifndef TENSORD_CORE_OPS_BATCH_H_
#define TENSORD_CORE_OPS_BATCH_H_

#include "absl/types/span.h"
#include "core/tensor/tensor.h"

namespace tensord::ops {

// `axis` may count from the last.
inline bool IsFirstAxis(int axis, const TensorType& type) {
  return axis == 0 || axis == -type.rank();
}

// One step, as its rule sees it.
class Batch {
 public:
  struct Input {
    TensorType type;
    bool batched = false;
  };

  // At least one input is batched, and all that are have the same first extent.
  // The arguments must outlive the batch.
  Batch(absl::Span<const Input> inputs, const TensorType& result)
      : inputs_(inputs), result_(result) {}

  int input_count() const { return static_cast<int>(inputs_.size()); }
  const TensorType& input(int index) const { return inputs_[index].type; }
  bool has(int index) const { return inputs_[index].batched; }
  // The first, if there are several.
  const TensorType& result() const { return result_; }

  // Which inputs are batched.
  bool All() const;
  bool Only(int index) const;

  // For an op that works along these axes of its first input, or along its last
  // few: whether only that input is batched, and its first axis is not among
  // them.
  bool Spares(absl::Span<const int> axes) const;
  bool SparesLast(int count) const;

  // For an op that broadcasts all axes of its inputs but the last `core`:
  // whether the batched inputs span the first of those axes, and the others
  // repeat along it.
  bool Broadcasts(int core = 0) const;

 private:
  absl::Span<const Input> inputs_;
  const TensorType& result_;
};

// Rules that ops of several families have.

inline bool BatchElementwise(const Batch& batch) { return batch.Broadcasts(); }
inline bool BatchFirstInput(const Batch& batch) { return batch.Only(0); }
inline bool BatchMatrices(const Batch& batch) { return batch.SparesLast(2); }

template <typename Message, int kDefaultAxis>
bool BatchAlongAxis(const Message& op, const Batch& batch) {
  return batch.Spares({op.has_axis() ? op.axis() : kDefaultAxis});
}

// Without a list of axes, such an op takes them all.
template <typename Message>
bool BatchOverAxes(const Message& op, const Batch& batch) {
  return op.has_axis() && batch.Spares(op.axis().values());
}

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_BATCH_H_
