// Runs the joint steps of several calls once, for all of them.

#ifndef TENSORD_CORE_PROGRAM_JOINT_RUN_H_
#define TENSORD_CORE_PROGRAM_JOINT_RUN_H_

#include "absl/types/span.h"
#include "core/program/graph.h"
#include "core/program/joint_steps.h"

namespace tensord::program {

struct JointCall {
  Graph* graph;  // None of its steps has run.
  const JointSteps* joint;
};

enum class JointEnd {
  // Each graph has its own part of the results, and those steps are not live.
  kDone,
  // The graphs are as they were, after an error or a warning that may be any
  // call's. Little work was lost, so it is worth trying fewer calls.
  kFailedEarly,
  kFailedLate,
};

// The calls have equal signatures.
JointEnd RunJointly(const Context& context, absl::Span<const JointCall> calls);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_JOINT_RUN_H_
