// Finds the steps of a program that can run once for several calls of it.
//
// The calls' arguments are joined along their first axis, and are then
// "batched". So is each value that is computed from them by steps which keep
// the calls apart. A value that is the same for every call is computed once.
// Any other step is left to each call, with all that depends on it.
//
// Each call is analysed alone, with its own shapes and numbers. An extent that
// it took from `size` is by then a number like any other: if a joint step
// computes with it, only calls that have the same number can be joined.

#ifndef TENSORD_CORE_PROGRAM_JOINT_STEPS_H_
#define TENSORD_CORE_PROGRAM_JOINT_STEPS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/program/graph.h"

namespace tensord::program {

struct JointSteps {
  // How one step serves all the calls.
  enum class Way : uint8_t {
    kOnce,       // No input is batched.
    kRows,       // Its op's batch rule holds.
    kReshape,    // It is a view of all elements, in their order.
    kBroadcast,  // It broadcasts along other axes than the first.
  };
  struct Step {
    int index = 0;  // In the call's graph.
    Way way = Way::kOnce;
    // A bit for each input that is the same for every call, but has to be
    // batched, and so is repeated.
    uint32_t repeated = 0;
  };
  struct Value {
    int index = 0;  // In the call's graph.
    bool batched = false;
    bool result = false;  // The rest of the call needs it.
  };

  // They end with the last one that saves anything, so that what a program does
  // with a model's output has no say in whether its calls are joined.
  std::vector<Step> steps;
  // How many of them come before the first that saves anything.
  int preliminaries = 0;
  // All that they touch.
  std::vector<Value> values;
  // Calls with equal signatures can be joined, and their steps and values
  // correspond in order. It holds addresses, so it is valid only while the
  // graph has its tensors.
  std::string signature;
  // The cost of reading the weights, which joined calls pay only once.
  int64_t saving = 0;
};

// Looks at the steps before `end`, which are checked and have not run. Nothing
// if joining would save too little to notice.
std::optional<JointSteps> FindJointSteps(const Graph& graph, int end);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_JOINT_STEPS_H_
