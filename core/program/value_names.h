// What errors call a step's inputs.
//
// A step has the names that its own program uses, so a stored program's errors
// quote its parameters, whatever the caller calls the arguments. A name that a
// tool made up, which begins with "%", would tell the reader nothing. Such a
// value goes by its op and the named values that it comes from: "matmul of q,
// docs".

#ifndef TENSORD_CORE_PROGRAM_VALUE_NAMES_H_
#define TENSORD_CORE_PROGRAM_VALUE_NAMES_H_

#include <string>

#include "core/program/graph.h"

namespace tensord::program {

// Empty if nothing can be said. These are too slow for a check that passes.
std::string NameOfInput(const Graph& graph, const Step& step, int index);
std::string NameOfBinding(const Graph& graph, const Binding& binding);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_VALUE_NAMES_H_
