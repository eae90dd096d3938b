// Reverse-mode differentiation, as a rewriting of a graph.

#ifndef TENSORD_CORE_PROGRAM_DIFFERENTIATION_H_
#define TENSORD_CORE_PROGRAM_DIFFERENTIATION_H_

#include "core/program/graph.h"

namespace tensord::program {

// Replaces a `gradient` step by checked steps that compute its results. False
// if that has to wait, because a shape on the way depends on data.
absl::StatusOr<bool> ExpandGradient(Graph& graph, int step);

// Makes each waiting `gradient` from step `begin` on use all values that its
// expansion may come to need, so that they are computed and kept.
absl::Status HoldForGradients(Graph& graph, int begin);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_DIFFERENTIATION_H_
