// Reads some elements of a tensor as a patch would leave them, at the cost of
// those and of the patch instead of a copy of the whole.

#ifndef TENSORD_CORE_KERNELS_INDEXING_PATCHED_PART_H_
#define TENSORD_CORE_KERNELS_INDEXING_PATCHED_PART_H_

#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "core/kernels/indexing/patch.h"

namespace tensord::kernels {

// It maps fresh addresses for the whole patched tensor, and fills only the
// pages that are written or read. The others never take memory.
class PatchedPart {
 public:
  // A tensor up to this size is as quickly copied.
  static constexpr int64_t kLeastBytes = 1 << 20;

  // The references must outlive it.
  PatchedPart(const Tensor& base, const Patch& patch);

  // Adds elements, counted in the patched tensor's row-major order.
  void Include(int64_t begin, int64_t count);

  // Whether Read can be used: `base` is row-major, and the part is small.
  bool worthwhile() const { return worthwhile_; }
  // About the bytes that a copy could move in the time that Read takes.
  int64_t cost() const;

  // Gives what `read` makes of the patched tensor, in which only the included
  // elements are right.
  absl::StatusOr<Tensor> Read(
      const Context& context,
      absl::FunctionRef<absl::StatusOr<Tensor>(Tensor)> read) const;

 private:
  const Tensor& base_;
  const Patch& patch_;
  const int64_t bytes_;  // Of the tensor at its longest.
  bool worthwhile_;
  absl::flat_hash_set<int64_t> pages_;
  int64_t runs_ = 0;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_INDEXING_PATCHED_PART_H_
