// Splits a text into tokens.

#ifndef TENSORD_CORE_LANGUAGE_TOKENS_H_
#define TENSORD_CORE_LANGUAGE_TOKENS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/language/position.h"

namespace tensord::language {

struct Token {
  enum Kind { kNumber, kString, kName, kSymbol, kEndOfStatement, kEnd };

  Kind kind;
  std::string text;  // A number in plain spelling; a string's value.
  Extent extent;
};

// `text` is UTF-8. The last token is kEnd. As in Python, a line's end within
// brackets is a space.
absl::StatusOr<std::vector<Token>> Tokenize(std::string_view text);

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_TOKENS_H_
