// Copies that are derived from a tensor and kept with its buffer:
//
//   ABSL_ASSIGN_OR_RETURN(
//       const std::shared_ptr<Packed> packed,
//       DerivedSlot<Packed>::Of(weight, {width}).FindOrMake([&] {
//         return Pack(context, weight, width);
//       }));
//
// A copy takes its memory from the Context, so its session pays for it.

#ifndef TENSORD_CORE_TENSOR_DERIVED_H_
#define TENSORD_CORE_TENSOR_DERIVED_H_

#include <concepts>
#include <memory>
#include <typeindex>
#include <utility>

#include "absl/functional/function_ref.h"
#include "core/runtime/derived_cache.h"
#include "core/tensor/tensor.h"

namespace tensord::inline tensor {

// With `any_rows`, views that differ only in their first extent share the key.
DerivedCache::Key DerivedKey(std::type_index kind, const Tensor& view,
                             ShapeView variant, bool any_rows);

// The place in the cache for one copy. The buffer of its view must outlive it.
template <std::derived_from<Derived> Kind>
class DerivedSlot {
 public:
  using Pointer = std::shared_ptr<Kind>;

  // `variant` tells apart copies of one view and kind, as by their dtype.
  static DerivedSlot Of(const Tensor& view, ShapeView variant = {}) {
    return {view, DerivedKey(typeid(Kind), view, variant, /*any_rows=*/false)};
  }
  // For a copy that follows a tensor which grows. It may hold more or fewer
  // rows than `view`, and is told of changes anywhere in the buffer.
  static DerivedSlot OfRows(const Tensor& view, ShapeView variant = {}) {
    return {view, DerivedKey(typeid(Kind), view, variant, /*any_rows=*/true)};
  }

  // As DerivedCache's.
  Pointer Find() const {
    return std::static_pointer_cast<Kind>(
        source_.derived().Find(source_, key_));
  }
  Pointer Keep(Pointer copy) const {
    return std::static_pointer_cast<Kind>(
        source_.derived().Keep(source_, key_, std::move(copy)));
  }
  void Drop() const { source_.derived().Drop(source_, key_); }

  // Nobody waits for another's copy, so callers that come at once each make it.
  absl::StatusOr<Pointer> FindOrMake(
      absl::FunctionRef<absl::StatusOr<Pointer>()> make) const {
    if (Pointer found = Find()) return found;
    ABSL_ASSIGN_OR_RETURN(Pointer made, make());
    return Keep(std::move(made));
  }

 private:
  DerivedSlot(const Tensor& view, DerivedCache::Key key)
      : source_(*view.buffer()), key_(std::move(key)) {}

  const Buffer& source_;
  DerivedCache::Key key_;
};

}  // namespace tensord::inline tensor

#endif  // TENSORD_CORE_TENSOR_DERIVED_H_
