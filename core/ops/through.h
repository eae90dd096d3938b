// The views that a write goes through.

#ifndef TENSORD_CORE_OPS_THROUGH_H_
#define TENSORD_CORE_OPS_THROUGH_H_

#include "core/ops/op.h"
#include "tensord/v1/program.pb.h"

namespace tensord {

// The step with the op of `view`, if that has one.
v1::Step StepOf(const v1::View& view);

// The layout that `views`, taken in turn, give the first input if that is
// row-major. No element is in it twice.
absl::StatusOr<Layout> LayoutThrough(
    const google::protobuf::RepeatedPtrField<v1::View>& views,
    const Inputs& inputs);

}  // namespace tensord

#endif  // TENSORD_CORE_OPS_THROUGH_H_
