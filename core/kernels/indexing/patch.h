// Changes to part of a tensor, staged so that they can be made in place later.

#ifndef TENSORD_CORE_KERNELS_INDEXING_PATCH_H_
#define TENSORD_CORE_KERNELS_INDEXING_PATCH_H_

#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// Takes `count` adjacent elements, from the `begin`th in row-major order.
using VisitRun = absl::FunctionRef<void(int64_t begin, int64_t count)>;

// One change that is known to be valid, and holds all that it needs.
struct Edit {
  // The tensor's shape afterwards. Only the first extent may differ. An edit
  // that drops rows overwrites, and has them in its footprint. It may still
  // read them, just past the end of its target.
  Shape shape;
  // Whether it changes elements that were there before.
  bool overwrites = true;
  // Makes the change in `target`, a row-major view of that shape. It must not
  // allocate, and its context is never cancelled, so it cannot fail.
  absl::AnyInvocable<absl::Status(const Context&, const Tensor& target) const>
      apply;
  // Visits the elements that it overwrites, in any order and perhaps more than
  // once. Without this, any of them may change.
  absl::AnyInvocable<void(VisitRun) const> footprint;
  // HeldTextBytes of the strings that it writes.
  int64_t text_bytes = 0;
};

// What an edit keeps of `values`, which it broadcasts to `written`: they are
// Fitted, and hold no spare text for the tensor to take on. Repeats of a string
// share its text, but are refused if they could not be saved or sent.
absl::StatusOr<Tensor> ValuesToWrite(const Context& context, Tensor values,
                                     const TensorType& written);

// Edits to one tensor, in order. A commit prepares all of its patches, which
// can fail and changes nothing, and then applies them, which cannot fail.
class Patch {
 public:
  void Add(Edit edit) { edits_.push_back(std::move(edit)); }

  // Whether Prepare would copy `base` only because others hold its buffer, so
  // that waiting for them to let go is worthwhile. Appending disturbs no
  // reader, unless the buffer has to move, or it brings much text, or its text
  // is due for collection.
  bool WantsSoleOwnership(const Tensor& base) const;

  // The tensor to apply the patch to, of the final shape: a view of the buffer
  // of `base`, grown if need be, if no other holder can tell; else a copy. With
  // `sole`, the caller vouches that nobody else uses the buffer until Apply has
  // returned. A patch that changes nothing gives `base`, in whatever layout.
  //
  // A copy has room for peak_count(), so Compact it once rows are dropped.
  absl::StatusOr<Tensor> Prepare(const Context& context, const Tensor& base,
                                 bool sole) const;
  // Pass the owner's own Tensor object, not a copy of it.
  absl::StatusOr<Tensor> Prepare(const Context& context,
                                 const Tensor& base) const {
    return Prepare(context, base, base.unique());
  }

  // `base_count` is the number of elements before. The copies that are derived
  // from the tensor are repaired. Overwritten text may be freed, so whoever may
  // put the old elements back takes StringBlocks::Share() first.
  void Apply(const Context& context, const Tensor& prepared,
             int64_t base_count) const;

  // Both at once, for a row-major result that may never be stored. Pass the
  // owner's own Tensor object.
  absl::StatusOr<Tensor> Applied(const Context& context,
                                 const Tensor& base) const;

  // The tensor's shape afterwards.
  const Shape& shape() const { return edits_.back().shape; }

  // The most elements that the tensor has after any edit.
  int64_t peak_count() const;

  // Visits the footprint of each edit that overwrites. If rows are dropped it
  // reaches past the final shape.
  void VisitFootprint(VisitRun visit) const;

 private:
  bool overwrites() const;
  int64_t text_bytes() const;
  bool ChangesNothing(const Tensor& base) const;
  // Whether a copy would free memory that patching in place cannot.
  bool PrefersCopy(const Tensor& base) const;
  bool DisturbsOthers(const Tensor& base) const;
  absl::StatusOr<Tensor> PrepareCopy(const Context& context,
                                     const Tensor& base) const;

  // The text of the footprint, among the first `count` elements of `strings`.
  int64_t TextInFootprint(const Tensor& strings, int64_t count) const;
  absl::Status MakeRoomForText(const Context& context, const Tensor& base,
                               bool sole) const;
  void ApplyEdits(const Context& context, const Tensor& prepared,
                  int64_t base_count) const;

  std::vector<Edit> edits_;
};

// What another change of the same commit, a patch, results in.
struct ResultOfPatch {
  int index = 0;
};

// What a name is to hold: a new tensor, or a patch to the one that it has. A
// "$" name may also share a patch's result.
using Change = std::variant<Tensor, Patch, ResultOfPatch>;

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_INDEXING_PATCH_H_
