#include "client/cli/files/csv_rows.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/arrow/module.h"

namespace tensord::cli {
namespace {

// The usual, no-break, narrow no-break, thin, zero-width and ideographic
// spaces, and a stray byte-order mark.
constexpr std::string_view kSpaceCharacters[] = {
    " ", "\u00A0", "\u202F", "\u2009", "\u200B", "\u3000", "\uFEFF"};

bool ConsumeSpace(std::string_view& text,
                  decltype(&absl::ConsumePrefix) consume) {
  return std::ranges::any_of(kSpaceCharacters, [&](std::string_view space) {
    return consume(&text, space);
  });
}

std::string_view Trim(std::string_view cell) {
  if (cell.empty() ||
      (absl::ascii_isgraph(cell.front()) && absl::ascii_isgraph(cell.back()))) {
    return cell;
  }
  do {
    cell = absl::StripAsciiWhitespace(cell);
  } while (ConsumeSpace(cell, absl::ConsumePrefix) ||
           ConsumeSpace(cell, absl::ConsumeSuffix));
  return cell;
}

bool HasOpenQuote(std::string_view text) {
  return absl::StrContains(text, '"') && std::ranges::count(text, '"') % 2 != 0;
}

// Splits again a row whose quotes may hold a delimiter or a line's end. If they
// turn out to be misplaced it stays as it is, so they swallow no other row.
void SplitQuoted(CsvScanner& scanner, CsvRow& row) {
  const auto split = Arrow().split_row;
  if (split(row.text, scanner.delimiter, row.cells) || !HasOpenQuote(row.text))
    return;
  for (CsvScanner ahead = scanner; !ahead.rest.empty();) {
    const std::string_view line = ahead.SkipLine();
    if (!HasOpenQuote(line)) continue;
    const std::string_view text(row.text.begin(), line.end());
    if (split(text, scanner.delimiter, row.cells)) {
      row.text = text;
      scanner = ahead;
    }
    return;
  }
}

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits(
      text.begin(), std::ranges::find_if_not(text, absl::ascii_isdigit));
  text.remove_prefix(digits.size());
  return digits;
}

}  // namespace

int64_t CsvRow::Width() const {
  int64_t width = cells.size();
  while (width > 0 && cells[width - 1].empty()) --width;
  return width;
}

absl::Status CsvRow::Error(int64_t cell, std::string_view message) const {
  return absl::InvalidArgumentError(
      absl::StrCat("line ", line, ", column ", cell + 1, ": ", message));
}

bool CsvScanner::Next(CsvRow& row) {
  if (rest.empty()) return false;
  row.line = line;
  row.text = SkipLine();
  row.cells.clear();
  const auto add = std::back_inserter(row.cells);
  if (delimiter == kSpaces) {
    absl::c_copy(
        absl::StrSplit(row.text, absl::ByAnyChar(" \t"), absl::SkipEmpty()),
        add);
  } else {
    absl::c_copy(absl::StrSplit(row.text, delimiter), add);
  }
  if (absl::StrContains(row.text, '"') &&
      std::ranges::any_of(row.cells, HasOpenQuote)) {
    SplitQuoted(*this, row);
  }
  if (row.cells.empty()) row.cells.emplace_back();
  for (std::string_view& cell : row.cells) {
    cell = Trim(cell);
    if (cell.size() > 1 && cell.front() == '"' && cell.back() == '"')
      cell = Trim(cell.substr(1, cell.size() - 2));
  }
  return true;
}

std::string_view CsvScanner::SkipLine() {
  const std::string_view text(
      rest.begin(), std::ranges::find_if(
                        rest, [](char c) { return c == '\n' || c == '\r'; }));
  SkipLineOfSize(text.size());
  return text;
}

bool CsvScanner::SkipLineOfSize(size_t size) {
  std::string_view after = rest.substr(size);
  // Python on Windows ends lines with CR CR LF.
  if (!after.empty() && !absl::ConsumePrefix(&after, "\n") &&
      !absl::ConsumePrefix(&after, "\r\n") &&
      !absl::ConsumePrefix(&after, "\r\r\n") &&
      !absl::ConsumePrefix(&after, "\r")) {
    return false;
  }
  rest = after;
  ++line;
  return true;
}

bool IsMissing(std::string_view cell) {
  constexpr std::string_view kWords[] = {"NA",   "N/A",  "#N/A",
                                         "<NA>", "null", "None"};
  return cell.empty() ||
         (cell.back() > '9' &&
          std::ranges::any_of(kWords, [&](std::string_view word) {
            return absl::EqualsIgnoreCase(cell, word);
          }));
}

std::optional<NumberKind> Respell(std::string_view cell, char decimal,
                                  std::string& plain) {
  plain.clear();
  if (absl::ConsumePrefix(&cell, "\u2212") || absl::ConsumePrefix(&cell, "-")) {
    plain = "-";
  } else {
    absl::ConsumePrefix(&cell, "+");
  }
  if (cell.starts_with('+') || cell.starts_with('-')) return std::nullopt;
  if (cell == "\u221E") cell = "inf";
  std::string_view group = TakeDigits(cell);
  plain += group;
  if (!group.empty() && group.size() <= 3 && group[0] != '0') {
    // Groups of three digits; in India, of two before the last.
    bool grouped = false;
    while (absl::ConsumePrefix(&cell, decimal == '.' ? "," : ".") ||
           absl::ConsumePrefix(&cell, "'") ||
           absl::ConsumePrefix(&cell, "\u2019") ||
           ConsumeSpace(cell, absl::ConsumePrefix)) {
      group = TakeDigits(cell);
      if (group.size() != 2 && group.size() != 3) return std::nullopt;
      plain += group;
      grouped = true;
    }
    if (grouped && group.size() != 3) return std::nullopt;
  }
  for (const char c : cell) {
    if (c == '.' && decimal != '.') return std::nullopt;
    // Fortran writes a double's exponent with D.
    plain += c == decimal ? '.' : c == 'D' ? 'e' : c;
  }
  return KindOf(plain);
}

}  // namespace tensord::cli
