// Text on its way to a person or a script. Names and cells come from outside,
// so nothing is printed without passing through here.

#ifndef TENSORD_CLIENT_CLI_TERMINAL_TEXT_H_
#define TENSORD_CLIENT_CLI_TERMINAL_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"

namespace tensord::cli {

// Spells out whatever could act on a terminal: control characters, those that
// reorder text, and bytes that are not UTF-8. Escaping twice changes nothing.
std::string Escape(std::string_view text);

// Escaped, in single quotes, and cut short if it is long.
std::string Quote(std::string_view text);

// A JSON string, quotes included, that is also safe on a terminal.
std::string JsonString(std::string_view text);

bool IsUtf8(std::string_view text);
// The number of UTF-8 characters.
int64_t CharacterCount(std::string_view text);
// At most `size` bytes from the front, without splitting a character.
std::string_view Prefix(std::string_view text, size_t size);

// "; did you mean 'x'?" for the candidate that `typed` is a slip for, if any.
std::string DidYouMean(std::string_view typed,
                       absl::Span<const std::string> candidates);

// "1 row", "2 rows".
std::string Count(int64_t count, std::string_view noun);
// "512 B", "1.5 MiB".
std::string ByteSize(int64_t bytes);

// Rows of escaped cells in aligned columns.
std::string Table(const std::vector<std::vector<std::string>>& rows);

// Takes finished values.
std::string JsonList(absl::Span<const std::string> json);

// Builds a JSON object on one line. Its values can be text that is already
// JSON, such as a tensor's exact digits.
class JsonObject {
 public:
  JsonObject& Raw(std::string_view key, std::string_view json);
  JsonObject& String(std::string_view key, std::string_view text) {
    return Raw(key, JsonString(text));
  }
  JsonObject& Integer(std::string_view key, int64_t number) {
    return Raw(key, std::to_string(number));
  }
  JsonObject& Bool(std::string_view key, bool value) {
    return Raw(key, value ? "true" : "false");
  }
  JsonObject& List(std::string_view key, absl::Span<const std::string> json) {
    return Raw(key, JsonList(json));
  }
  std::string Finish() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_TERMINAL_TEXT_H_
