#include "client/cli/terminal/text.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace tensord::cli {
namespace {

bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

// Removes one character from the front; or, if there is none, one byte.
std::optional<char32_t> TakeCharacter(std::string_view& text) {
  const std::string_view whole = text;
  const auto lead = static_cast<uint8_t>(whole[0]);
  text.remove_prefix(1);
  const int size = std::countl_one(lead);
  if (size == 0) return lead;
  if (size == 1 || size > 4 || size > whole.size()) return std::nullopt;
  char32_t character = lead & (0x7F >> size);
  for (int i = 1; i < size; ++i) {
    if (!IsContinuation(whole[i])) return std::nullopt;
    character = character << 6 | (whole[i] & 0x3F);
  }
  constexpr char32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  if (character < kSmallest[size] || character > 0x10FFFF ||
      (character >= 0xD800 && character <= 0xDFFF)) {
    return std::nullopt;
  }
  text.remove_prefix(size - 1);
  return character;
}

bool ActsOnTerminal(char32_t c) {
  return c < 0x20 || (c >= 0x7F && c < 0xA0) || c == 0x061C || c == 0x200E ||
         c == 0x200F || (c >= 0x2028 && c <= 0x202E) ||
         (c >= 0x2066 && c <= 0x2069);
}

// The fewest insertions, deletions, changes and swaps of neighbours.
int EditDistance(std::string_view a, std::string_view b) {
  std::vector<int> older(b.size() + 1), old(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (int i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (int j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1,
                         old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string Escape(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const auto byte = static_cast<uint8_t>(text[0]);
    const std::optional<char32_t> character = TakeCharacter(text);
    if (character && !ActsOnTerminal(*character)) {
      AppendUtf8(*character, escaped);
    } else if (byte == '\n' || byte == '\t') {
      escaped += byte == '\n' ? "\\n" : "\\t";
    } else if (!character || byte < 0x80) {
      absl::StrAppendFormat(&escaped, "\\x%02x", byte);
    } else {
      absl::StrAppendFormat(&escaped, "\\u%04x", uint32_t{*character});
    }
  }
  return escaped;
}

std::string Quote(std::string_view text) {
  const std::string_view shown = Prefix(text, 80);
  return absl::StrCat("'", Escape(shown), shown == text ? "'" : "...'");
}

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const char32_t character = TakeCharacter(text).value_or(0xFFFD);
    if (ActsOnTerminal(character)) {
      absl::StrAppendFormat(&json, "\\u%04x", uint32_t{character});
      continue;
    }
    if (character == '"' || character == '\\') json += '\\';
    AppendUtf8(character, json);
  }
  return json + "\"";
}

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    if (!TakeCharacter(text)) return false;
  }
  return true;
}

int64_t CharacterCount(std::string_view text) {
  return text.size() - std::ranges::count_if(text, IsContinuation);
}

std::string_view Prefix(std::string_view text, size_t size) {
  while (size > 0 && size < text.size() && IsContinuation(text[size])) --size;
  return text.substr(0, size);
}

void AppendUtf8(char32_t character, std::string& text) {
  if (character < 0x80) {
    text += static_cast<char>(character);
    return;
  }
  const int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80 >> following | character >> (6 * following));
  for (int i = following - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | (character >> (6 * i) & 0x3F));
  }
}

std::string DidYouMean(std::string_view typed,
                       absl::Span<const std::string> candidates) {
  const std::string lower = absl::AsciiStrToLower(Prefix(typed, 256));
  const std::string* best = nullptr;
  int least = std::min<int>(lower.size(), 2 + lower.size() / 5);
  for (const std::string& candidate : candidates) {
    const std::string whole = absl::AsciiStrToLower(candidate);
    // "svd" is a slip for "linalg.svd", and "norm" for "vector_norm".
    const int distance = whole.ends_with("." + lower) ? 0
                         : whole.ends_with("_" + lower)
                             ? 1
                             : EditDistance(lower, whole);
    if (distance < least) {
      least = distance;
      best = &candidate;
    }
  }
  return best ? absl::StrCat("; did you mean ", Quote(*best), "?") : "";
}

std::string Count(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string ByteSize(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  const int power = (std::bit_width(static_cast<uint64_t>(bytes)) - 1) / 10;
  return absl::StrFormat(
      "%.1f %ciB", static_cast<double>(bytes) / (int64_t{1} << (10 * power)),
      "KMGTPE"[power - 1]);
}

std::string Table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<int64_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (int i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], CharacterCount(Escape(row[i])));
    }
  }
  std::string table;
  for (const auto& row : rows) {
    std::string line;
    for (int i = 0; i < row.size(); ++i) {
      const std::string cell = Escape(row[i]);
      line.append(cell).append(widths[i] - CharacterCount(cell) + 2, ' ');
    }
    absl::StrAppend(&table, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return table;
}

JsonObject& JsonObject::String(std::string_view key, std::string_view text) {
  return Raw(key, JsonString(text));
}

JsonObject& JsonObject::Raw(std::string_view key, std::string_view json) {
  absl::StrAppend(&members_, members_.empty() ? "" : ", ", JsonString(key),
                  ": ", json);
  return *this;
}

JsonObject& JsonObject::Integer(std::string_view key, int64_t number) {
  return Raw(key, absl::StrCat(number));
}

JsonObject& JsonObject::Bool(std::string_view key, bool value) {
  return Raw(key, value ? "true" : "false");
}

JsonObject& JsonObject::List(std::string_view key,
                             absl::Span<const std::string> json) {
  return Raw(key, JsonList(json));
}

std::string JsonList(absl::Span<const std::string> json) {
  return absl::StrCat("[", absl::StrJoin(json, ", "), "]");
}

}  // namespace tensord::cli
