// What a name stands for, as far as its spelling tells.

#ifndef TENSORD_CORE_LANGUAGE_NAMES_H_
#define TENSORD_CORE_LANGUAGE_NAMES_H_

#include <optional>
#include <string>
#include <string_view>

#include "core/language/syntax.h"
#include "core/language/value.h"

namespace tensord::language {

// The value of a name such as `None` or `pi`.
std::optional<Value> Constant(std::string_view name, int focus);

// The stored tensor that `x` or `t["x"]` names, unless an input or a parameter
// hides the first form.
std::optional<std::string_view> StoredName(const Node& node);

// "linalg.svd" for that chain of attributes, without a leading "td." or "np.".
std::optional<std::string> DottedName(const Node& node);

// The name of the function that a call spells out in full. Nothing for a
// method, as in `x.sum()`, or for what cannot be called.
std::optional<std::string> FunctionName(const Node& call);

// The string in `call("name", ...)`, or null.
const Node* CalledProgram(const Node& call);

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_NAMES_H_
