#include "client/cli/terminal/text.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "unicode/uchar.h"
#include "unicode/utf8.h"

namespace tensord::cli {
namespace {

// Removes one character from the front. If there is none, it removes one byte
// and returns a negative number.
UChar32 TakeCharacter(std::string_view& text) {
  int size = 0;
  UChar32 character = 0;
  // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): within ICU's macro
  U8_NEXT(text.data(), size, std::min<int64_t>(text.size(), U8_MAX_LENGTH),
          character);
  text.remove_prefix(character < 0 ? 1 : size);
  return character;
}

bool ActsOnTerminal(UChar32 character) {
  return u_hasBinaryProperty(character, UCHAR_BIDI_CONTROL) ||
         (U_GET_GC_MASK(character) &
          (U_GC_CC_MASK | U_GC_ZL_MASK | U_GC_ZP_MASK)) != 0;
}

// As in wcwidth, which would need a locale.
int ColumnsOf(UChar32 character) {
  constexpr UChar32 kSoftHyphen = 0xAD;
  const int syllable =
      u_getIntPropertyValue(character, UCHAR_HANGUL_SYLLABLE_TYPE);
  if (syllable == U_HST_VOWEL_JAMO || syllable == U_HST_TRAILING_JAMO ||
      (character != kSoftHyphen &&
       (U_GET_GC_MASK(character) &
        (U_GC_MN_MASK | U_GC_ME_MASK | U_GC_CF_MASK)) != 0)) {
    return 0;
  }
  const int width = u_getIntPropertyValue(character, UCHAR_EAST_ASIAN_WIDTH);
  return width == U_EA_WIDE || width == U_EA_FULLWIDTH ? 2 : 1;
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
    const std::string_view before = text;
    const auto byte = static_cast<uint8_t>(text[0]);
    const UChar32 character = TakeCharacter(text);
    if (character >= 0 && !ActsOnTerminal(character)) {
      escaped += before.substr(0, before.size() - text.size());
    } else if (byte == '\n' || byte == '\t') {
      escaped += byte == '\n' ? "\\n" : "\\t";
    } else if (character < 0x80) {
      absl::StrAppendFormat(&escaped, "\\x%02x", byte);
    } else {
      absl::StrAppendFormat(&escaped, "\\u%04x", character);
    }
  }
  return escaped;
}

std::string EscapeLines(std::string_view text) {
  std::string escaped;
  for (size_t end = 0; (end = text.find_first_of("\t\n")) != text.npos;
       text.remove_prefix(end + 1)) {
    absl::StrAppend(&escaped, Escape(text.substr(0, end)), text.substr(end, 1));
  }
  return escaped + Escape(text);
}

std::string Quote(std::string_view text) {
  const std::string_view shown = Prefix(text, 80);
  return absl::StrCat("'", Escape(shown), shown == text ? "'" : "...'");
}

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    if (TakeCharacter(text) < 0) return false;
  }
  return true;
}

int64_t CharacterCount(std::string_view text) {
  return text.size() - std::ranges::count_if(
                           text, [](char byte) { return U8_IS_TRAIL(byte); });
}

int64_t DisplayWidth(std::string_view text) {
  int64_t width = 0;
  while (!text.empty()) width += ColumnsOf(TakeCharacter(text));
  return width;
}

std::string Abbreviate(std::string_view text, int64_t width) {
  constexpr std::string_view kDots = "...";
  std::string escaped = Escape(text);
  if (DisplayWidth(escaped) <= width) return escaped;
  std::string_view rest = escaped;
  size_t kept = 0;
  for (width -= kDots.size(); (width -= ColumnsOf(TakeCharacter(rest))) >= 0;)
    kept = escaped.size() - rest.size();
  return absl::StrCat(escaped.substr(0, kept), kDots);
}

std::string_view Prefix(std::string_view text, size_t size) {
  while (size > 0 && size < text.size() && U8_IS_TRAIL(text[size])) --size;
  return text.substr(0, size);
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

std::string Table(const TableRows& rows) {
  std::vector<int64_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (int i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], DisplayWidth(Escape(row[i])));
    }
  }
  std::string table;
  for (const auto& row : rows) {
    std::string line;
    for (int i = 0; i < row.size(); ++i) {
      const std::string cell = Escape(row[i]);
      line.append(cell).append(widths[i] - DisplayWidth(cell) + 2, ' ');
    }
    absl::StrAppend(&table, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return table;
}

Json Json::Raw(std::string text) {
  Json json = {};
  json.text = std::move(text);
  return json;
}

Json& Json::Add(std::string_view key, const Json& value) {
  text.pop_back();
  absl::StrAppend(&text, text == "{" ? "" : ", ", String(key), ": ", value.text,
                  "}");
  return *this;
}

std::string Json::String(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true,
                                   nlohmann::json::error_handler_t::replace);
}

}  // namespace tensord::cli
