// Turns calls and subscripts into steps.

#ifndef TENSORD_CORE_LANGUAGE_CALL_H_
#define TENSORD_CORE_LANGUAGE_CALL_H_

#include <string_view>
#include <vector>

#include "core/language/draft.h"
#include "core/language/functions.h"
#include "core/language/syntax.h"
#include "core/language/value.h"
#include "core/program/stored_program.h"

namespace tensord::language {

struct Argument {
  Value value;
  std::string_view keyword;  // Empty for a positional argument.
  int keyword_focus = 0;
};

// Matches arguments to parameters as Python does. The result has a value for
// each parameter: None if it is left out, and a tuple for `*inputs`, or of
// labelled items for `**inputs`.
absl::StatusOr<std::vector<Value>> Bind(const Function& function,
                                        std::vector<Argument> arguments,
                                        const Node& call);

// Returns the step's result, or a tuple of them. With `weak`, the result is
// weak as Step.weak says.
absl::StatusOr<Value> AddCall(Draft& draft, const Function& function,
                              std::vector<Argument> arguments, const Node& call,
                              bool weak = false);

// `call("name", a, b=...)`: a stored program, whose parameters are its
// keywords. `arguments` are those after the name.
absl::StatusOr<Value> AddProgramCall(Draft& draft,
                                     const program::StoredProgram& callee,
                                     std::vector<Argument> arguments,
                                     const Node& call);

// `x[subscripts]`, and x after `x[subscripts] = values`.
absl::StatusOr<Value> AddIndex(Draft& draft, const Value& x,
                               const Value& subscripts, const Node& node);
absl::StatusOr<Value> AddWrite(Draft& draft, const Value& x,
                               const Value& subscripts, const Value& values,
                               const Node& node);

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_CALL_H_
