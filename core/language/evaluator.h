// Gives expressions their meaning, by adding steps to a draft.

#ifndef TENSORD_CORE_LANGUAGE_EVALUATOR_H_
#define TENSORD_CORE_LANGUAGE_EVALUATOR_H_

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/language/call.h"
#include "core/language/draft.h"
#include "core/language/syntax.h"
#include "core/language/value.h"
#include "core/program/linkage.h"

namespace tensord::language {

// What earlier statements have given names to.
struct Scope {
  // The session's tensor that `x` or `t["x"]` names, if the node is such.
  std::optional<std::string_view> StoredName(const Node& node) const;
  bool IsTemporary(const Node& node) const;

  // Inputs, scalars, parameters, and "_" names.
  absl::flat_hash_map<std::string_view, Value> temporaries;
  // The session's tensors that the program writes, and with None those that it
  // deletes.
  std::map<std::string_view, Value> written;
};

class Evaluator {
 public:
  // The programs that `find` gives must outlive the values.
  Evaluator(Draft& draft, const Scope& scope, program::FindProgram find)
      : draft_(draft), scope_(scope), find_(find) {}

  absl::StatusOr<Value> Evaluate(const Node& node);
  absl::StatusOr<Value> Binary(const Value& left, const Value& right,
                               const Node& node);
  // Calls a function that the protocol is known to have.
  absl::StatusOr<Value> Apply(std::string_view function,
                              absl::Span<const Value> values, const Node& node,
                              bool weak = false);

 private:
  absl::StatusOr<Value> Name(const Node& node);
  absl::StatusOr<Value> Stored(std::string_view name, const Node& node);
  absl::StatusOr<Value> Sequence(Value::Kind kind, const Node& node);
  absl::StatusOr<Value> Unary(const Node& node);
  absl::StatusOr<Value> Operate(std::string_view function,
                                absl::Span<const Value> operands,
                                const Node& node);
  absl::StatusOr<Value> Attribute(const Node& node);
  absl::StatusOr<Value> ShapeOf(const Value& x, const Node& node);
  absl::StatusOr<Value> Size(const Value& x, const Value& axis,
                             const Node& node);
  absl::StatusOr<Value> Subscript(const Node& node);
  absl::StatusOr<Value> Call(const Node& node);
  absl::StatusOr<Value> CallProgram(std::vector<Argument> arguments,
                                    const Node& node);
  absl::Status CheckNothingIsMissed(
      const std::shared_ptr<const program::StoredProgram>& callee,
      const Node& node);
  absl::StatusOr<Value> AsArray(std::vector<Argument> arguments,
                                const Node& node);
  absl::StatusOr<Value> Length(std::vector<Argument> arguments,
                               const Node& node);
  absl::StatusOr<Value> Full(std::vector<Argument> arguments, const Node& node);
  absl::StatusOr<Value> Clip(std::vector<Argument> arguments, const Node& node);

  Draft& draft_;
  const Scope& scope_;
  program::FindProgram find_;
};

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_EVALUATOR_H_
