#include "client/cli/files/csv_plain.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>

#include "absl/strings/match.h"
#include "client/cli/files/parse_common.h"

namespace tensord::cli {
namespace {

bool HasLongInteger(std::string_view text) {
  return std::search_n(text.begin(), text.end(), 19, true,
                       [](char c, bool) { return IsDigit(c); }) != text.end();
}

// As ParseCommon, but inlined, for a number that has no exponent
// and so few digits that T holds them exactly. One division then rounds it
// correctly. The line feed at the end of the text stops it.
template <typename T>
const char* ParseShort(const char* at, char* element) {
  const bool negative = *at == '-';
  at += negative;
  const char* const start = at;
  uint64_t digits = 0;
  uint64_t scale = 1;
  for (; IsDigit(*at); ++at) digits = 10 * digits + (*at - '0');
  if (at == start) return nullptr;
  if (std::is_floating_point_v<T> && *at == '.') {
    for (++at; IsDigit(*at); ++at, scale *= 10)
      digits = 10 * digits + (*at - '0');
  }
  if (at - start > std::numeric_limits<T>::digits10 || (*at | 0x20) == 'e')
    return nullptr;
  T value = static_cast<int64_t>(digits);
  if constexpr (std::is_floating_point_v<T>)
    value /= static_cast<int64_t>(scale);
  value *= 1 - 2 * negative;
  std::memcpy(element, &value, sizeof(T));
  return at;
}

template <typename T>
bool Parse(const PlainLines& lines, int64_t first_column,
           absl::Span<char> elements) {
  const char* at = lines.text.data();
  const char* const end = at + lines.text.size();
  bool all_short = true;
  for (char* to = elements.begin(); to != elements.end();) {
    for (int64_t column = 0; column < lines.width; ++column) {
      char skipped[sizeof(T)];
      char* const element = column < first_column ? skipped : to;
      if (at == end) return false;
      const char* const after =
          all_short ? ParseShort<T>(at, element) : nullptr;
      all_short = after != nullptr;
      at = all_short ? after : ParseCommon<T>(at, end, element);
      if (at == nullptr || at == end) return false;
      if (column >= first_column) to += sizeof(T);
      const bool last = column == lines.width - 1;
      if (last && *at == '\r' && end - at > 1) ++at;
      if (*at++ != (last ? '\n' : lines.delimiter)) return false;
    }
  }
  return at == end;
}

}  // namespace

int64_t CountPlainLines(const PlainLines& lines, PlainCells cells) {
  const auto [text, delimiter, width] = lines;
  if (cells == PlainCells::kNone || !absl::StrContains(",;|\t\n", delimiter))
    return 0;
  const bool signs = cells >= PlainCells::kIntegers;
  const bool reals = cells == PlainCells::kReals;
  if (!IsDigit(text[0]) && !(signs && text[0] == '-')) return 0;
  int64_t line_count = 0;
  int64_t cell_count = 0;
  // Without branches, and with counts of one byte, the compiler vectorises it.
  constexpr size_t kRun = 224;
  for (size_t begin = 1; begin < text.size(); begin += kRun) {
    uint8_t line_ends = 0;
    uint8_t cell_ends = 0;
    uint8_t faults = 0;
    const size_t end = std::min(begin + kRun, text.size());
    for (size_t i = begin; i < end; ++i) {
      const char c = text[i];
      const char before = text[i - 1];
      const bool ends_cell = (c == delimiter) | (c == '\n');
      const bool begins_cell = (before == delimiter) | (before == '\n');
      const bool in_number =
          IsDigit(c) | (signs & (c == '-')) |
          (reals & ((c == '.') | (c == '+') | ((c | 0x20) == 'e')));
      line_ends += c == '\n';
      cell_ends += ends_cell;
      faults |= (!in_number & (begins_cell | !(ends_cell | (c == '\r')))) |
                ((before == '\r') & (c != '\n'));
    }
    if (faults != 0) return 0;
    line_count += line_ends;
    cell_count += cell_ends;
  }
  if (cell_count != line_count * width) return 0;
  return !reals && HasLongInteger(text) ? 0 : line_count;
}

bool ParsePlainLines(const PlainLines& lines, int64_t first_column,
                     v1::Dtype dtype, absl::Span<char> elements) {
  switch (dtype) {
    case v1::DTYPE_F64:
      return Parse<double>(lines, first_column, elements);
    case v1::DTYPE_F32:
      return Parse<float>(lines, first_column, elements);
    case v1::DTYPE_I64:
      return Parse<int64_t>(lines, first_column, elements);
    case v1::DTYPE_I32:
      return Parse<int32_t>(lines, first_column, elements);
    default:
      return false;
  }
}

}  // namespace tensord::cli
