// Splits the source of `tensorctl eval` into tokens.

#ifndef TENSORD_CLIENT_CLI_EVAL_TOKENS_H_
#define TENSORD_CLIENT_CLI_EVAL_TOKENS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/eval/syntax.h"

namespace tensord::cli {

struct Token {
  enum Kind { kNumber, kString, kName, kSymbol, kEndOfStatement, kEnd };

  Kind kind;
  std::string text;  // A number in plain spelling; a string's value.
  Extent extent;
};

// The last token is kEnd. As in Python, a line's end within brackets is a
// space.
absl::StatusOr<std::vector<Token>> Tokenize(std::string_view source);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_EVAL_TOKENS_H_
