// What a Plan holds, for the files that run it.

#ifndef TENSORD_CORE_PROGRAM_PLAN_STATE_H_
#define TENSORD_CORE_PROGRAM_PLAN_STATE_H_

#include <optional>

#include "core/program/graph.h"
#include "core/program/plan.h"
#include "core/program/runner.h"

namespace tensord::program {

struct Plan::State {
  // The runner, which keeps the context of the first call.
  Runner& Start(const Context& context) {
    return runner ? *runner : runner.emplace(context, graph);
  }

  Graph graph;
  int first_stage_end = 0;
  std::optional<Runner> runner;
};

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_PLAN_STATE_H_
