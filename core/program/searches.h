// Finds the searches among a graph's steps: top_k, argmax, argmin or the start
// of an argsort, of scores that come from the rows of a stored matrix. Each
// becomes one step, which gives the same results without computing most scores.

#ifndef TENSORD_CORE_PROGRAM_SEARCHES_H_
#define TENSORD_CORE_PROGRAM_SEARCHES_H_

#include "core/program/graph.h"

namespace tensord::program {

// For a graph whose uses have been counted, and whose steps before `begin` have
// run. It looks at the steps in [from, waiting), which have been checked, and
// at some more. Returns whether the step `waiting` need not wait any longer.
bool PlanSearches(Graph& graph, int begin, int from, int waiting);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_SEARCHES_H_
