// Follows the roles of a value's axes back to the inputs of its step.

#ifndef TENSORD_CORE_PROGRAM_AXIS_ROLES_H_
#define TENSORD_CORE_PROGRAM_AXIS_ROLES_H_

#include <array>
#include <optional>

#include "core/ops/op.h"
#include "core/program/row_score.h"
#include "tensord/v1/program.pb.h"

namespace tensord::program {

// Of scores that are ranked along `row`. Nothing if several other axes are
// long.
std::optional<Roles> RolesOfScores(ShapeView scores, int row);

// Of an `input` that is broadcast to a result of this `rank`.
Roles BeforeBroadcast(Roles roles, int rank, ShapeView input);

// Nothing unless the view only reorders axes, or adds or drops those of
// extent 1.
std::optional<Roles> BeforeView(Roles roles, const ops::Viewer& viewer,
                                ShapeView input);

// The one axis among `axes` whose extent is not 1.
std::optional<int> OnlyLongAxis(ShapeView shape, const Axes& axes);

// The reduced axis becomes the width. Nothing unless it is the last long one,
// since another would be summed in another order.
std::optional<Roles> BeforeReduction(Roles roles, ShapeView input,
                                     const Axes& axes, bool keepdims);

// Nothing unless the step is a product of two inputs that sums over one axis of
// each, which becomes the width.
std::optional<std::array<Roles, 2>> BeforeProduct(Roles roles,
                                                  const v1::Step& step,
                                                  ShapeView left,
                                                  ShapeView right);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_AXIS_ROLES_H_
