// Ops on a tensor's shape and layout, which leave its elements where they are.

#ifndef TENSORD_CORE_OPS_VIEWS_H_
#define TENSORD_CORE_OPS_VIEWS_H_

#include "absl/functional/any_invocable.h"
#include "core/ops/op.h"

namespace tensord {

// The layout of a view, from any layout of the shape that it was checked for.
using ViewRule = absl::AnyInvocable<Layout(const Layout&) const>;

absl::StatusOr<ViewRule> PermuteRule(const v1::Permute& op,
                                     const Inputs& inputs);
absl::StatusOr<ViewRule> MoveAxisRule(const v1::MoveAxis& op,
                                      const Inputs& inputs);
absl::StatusOr<ViewRule> MatrixTransposeRule(const Inputs& inputs);
absl::StatusOr<ViewRule> FlipRule(const v1::OverAxes& op, const Inputs& inputs);
absl::StatusOr<ViewRule> SqueezeRule(const v1::OverAxes& op,
                                     const Inputs& inputs);
absl::StatusOr<ViewRule> ExpandRule(const v1::OverAxes& op,
                                    const Inputs& inputs);
absl::StatusOr<ViewRule> DiagonalRule(const v1::Diagonal& op,
                                      const Inputs& inputs);

// The op that views its one input by `rule`.
absl::StatusOr<CheckedOp> CheckView(absl::StatusOr<ViewRule> rule,
                                    const Inputs& inputs);

// The layout that `views`, taken in turn, give the first input if that is
// row-major. No element is in it twice.
absl::StatusOr<Layout> LayoutThrough(
    const google::protobuf::RepeatedPtrField<v1::View>& views,
    const Inputs& inputs);

absl::StatusOr<CheckedOp> CheckReshape(const v1::Reshape& op,
                                       const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckBroadcast(const v1::Broadcast& op,
                                         const Inputs& inputs);
// Makes only the `named` first results, so that its work is bounded by the size
// of the step and not by an extent.
absl::StatusOr<CheckedOp> CheckUnstack(const v1::AlongAxis& op,
                                       const Inputs& inputs, int named);
absl::StatusOr<CheckedOp> CheckSize(const v1::OverAxes& op,
                                    const Inputs& inputs);

}  // namespace tensord

#endif  // TENSORD_CORE_OPS_VIEWS_H_
