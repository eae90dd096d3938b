// Compiles the statements of `tensorctl eval` into one program.

#ifndef TENSORD_CLIENT_CLI_EVAL_COMPILER_H_
#define TENSORD_CLIENT_CLI_EVAL_COMPILER_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/eval/draft.h"

namespace tensord::cli {

struct Compiled {
  Draft draft;
  // For each fetched value, the expression that it is the value of.
  std::vector<std::string> labels;
};

// `source` must outlive the result. Errors carry a position in it. The
// `parameters` of a stored program hide tensors of the same names.
absl::StatusOr<Compiled> Compile(std::string_view source, Oracle oracle,
                                 absl::Span<const std::string> parameters = {});

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_EVAL_COMPILER_H_
