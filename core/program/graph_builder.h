// Turns a program into a graph.

#ifndef TENSORD_CORE_PROGRAM_GRAPH_BUILDER_H_
#define TENSORD_CORE_PROGRAM_GRAPH_BUILDER_H_

#include "core/program/graph.h"
#include "core/program/linkage.h"
#include "core/program/plan.h"

namespace tensord::program {

// Resolves every name, puts the steps of calls and gradients in their place,
// and checks every step that can be checked before any has run.
absl::StatusOr<Graph> BuildGraph(const Context& context,
                                 const v1::Program& program,
                                 const Linkage& linkage, Snapshot snapshot,
                                 bool check_only);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_GRAPH_BUILDER_H_
