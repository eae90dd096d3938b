// Gives expressions their meaning, by adding steps to a draft.

#ifndef TENSORD_CLIENT_CLI_EVAL_EVALUATOR_H_
#define TENSORD_CLIENT_CLI_EVAL_EVALUATOR_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/eval/call.h"
#include "client/cli/eval/draft.h"
#include "client/cli/eval/syntax.h"
#include "client/cli/eval/value.h"

namespace tensord::cli {

// What earlier statements have given names to.
struct Scope {
  // The session's tensor that `x` or `t["x"]` names, if the node is such.
  std::optional<std::string> StoredName(const Node& node) const;
  bool IsTemporary(const Node& node) const;

  std::map<std::string, Value> temporaries;  // Parameters, and "_" names.
  // The session's tensors that the program writes, and with None those that it
  // deletes.
  std::map<std::string, Value> written;
};

class Evaluator {
 public:
  Evaluator(Draft& draft, const Scope& scope) : draft_(draft), scope_(scope) {}

  absl::StatusOr<Value> Evaluate(const Node& node);
  absl::StatusOr<Value> Binary(const Value& left, const Value& right,
                               const Node& node);
  // Calls a function that the protocol is known to have.
  absl::StatusOr<Value> Apply(std::string_view function,
                              std::vector<Value> values, const Node& node);

 private:
  absl::StatusOr<Value> Name(const Node& node);
  absl::StatusOr<Value> Stored(const std::string& name, const Node& node);
  absl::StatusOr<Value> Sequence(Value::Kind kind, const Node& node);
  absl::StatusOr<Value> Unary(const Node& node);
  absl::StatusOr<Value> Attribute(const Node& node);
  absl::StatusOr<Value> ShapeOf(const Value& x, const Node& node);
  absl::StatusOr<Value> Subscript(const Node& node);
  absl::StatusOr<Value> Call(const Node& node);
  absl::StatusOr<Value> AsArray(std::vector<Argument> arguments,
                                const Node& node);
  absl::StatusOr<Value> Length(std::vector<Argument> arguments,
                               const Node& node);
  absl::StatusOr<Value> Clip(std::vector<Argument> arguments, const Node& node);

  Draft& draft_;
  const Scope& scope_;
};

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_EVAL_EVALUATOR_H_
