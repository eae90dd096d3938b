// What becomes of the hazards that steps have met: a warning for the caller, or
// the failure of a strict step.

#ifndef TENSORD_CORE_PROGRAM_WARNINGS_H_
#define TENSORD_CORE_PROGRAM_WARNINGS_H_

#include <vector>

#include "core/program/graph.h"
#include "core/program/plan.h"

namespace tensord::program {

// Adds to `warnings`, which has those of the steps before `begin`, those of the
// steps in [begin, end). Fails instead if one of these is strict.
absl::Status CollectWarnings(const Graph& graph, int begin, int end,
                             std::vector<Warning>& warnings);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_WARNINGS_H_
