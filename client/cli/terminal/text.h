// Text on its way to a person or a script. Names and cells come from outside,
// so nothing is printed without passing through here.

#ifndef TENSORD_CLIENT_CLI_TERMINAL_TEXT_H_
#define TENSORD_CLIENT_CLI_TERMINAL_TEXT_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"

namespace tensord::cli {

// Spells out whatever could act on a terminal: control characters, those that
// reorder text, and bytes that are not UTF-8. Escaping twice changes nothing.
std::string Escape(std::string_view text);

// The same, but tabs and line feeds stay.
std::string EscapeLines(std::string_view text);

// Escaped, in single quotes, and cut short if it is long.
std::string Quote(std::string_view text);

bool IsUtf8(std::string_view text);
// The number of UTF-8 characters.
int64_t CharacterCount(std::string_view text);
// The columns that escaped text takes on a terminal.
int64_t DisplayWidth(std::string_view text);
// Escaped, and cut short with "..." if it takes more than `width` columns.
std::string Abbreviate(std::string_view text, int64_t width);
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
using TableRows = std::vector<std::vector<std::string>>;
std::string Table(const TableRows& rows);

// A JSON value as one line of text. Unlike a document tree, it can take in text
// that is already JSON, such as the exact digits of a large tensor.
struct Json {
  Json(std::initializer_list<std::pair<std::string_view, Json>> members) {
    for (const auto& [key, value] : members) Add(key, value);
  }

  // A bool, a finite number, a string, or a list of any of these or of Json.
  template <typename T>
  Json(const T& value) {  // NOLINT(google-explicit-constructor): for members
    if constexpr (std::is_same_v<T, bool>) {
      text = value ? "true" : "false";
    } else if constexpr (std::is_arithmetic_v<T>) {
      text = absl::StrCat(value);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      text = String(value);
    } else {
      const auto add = [](std::string* out, const Json& x) { *out += x.text; };
      text = "[" + absl::StrJoin(value, ", ", add) + "]";
    }
  }

  static Json Raw(std::string text);
  Json& Add(std::string_view key, const Json& value);  // To an object.

  std::string text = "{}";

 private:
  static std::string String(std::string_view text);
};

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_TERMINAL_TEXT_H_
