#include "client/cli/files/csv_rows.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/arrow/module.h"
#include "client/cli/terminal/text.h"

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

// Splits a row whose quotes may hold a delimiter or a line's end. If they turn
// out to be misplaced it changes nothing, so they swallow no other row.
bool SplitQuoted(CsvScanner& scanner, CsvRow& row) {
  const auto split = Arrow().split_row;
  if (split(row.text, scanner.delimiter, row.cells)) return true;
  if (!HasOpenQuote(row.text)) return false;
  for (CsvScanner ahead = scanner; !ahead.rest.empty();) {
    const std::string_view line = ahead.SkipLine();
    if (!HasOpenQuote(line)) continue;
    const std::string_view text(row.text.begin(), line.end());
    if (!split(text, scanner.delimiter, row.cells)) return false;
    row.text = text;
    scanner = ahead;
    return true;
  }
  return false;
}

// Takes the text between delimiters for the cells, unless a quote is open at
// one.
void Split(const auto& pieces, CsvScanner& scanner, CsvRow& row) {
  bool may_be_quoted = absl::StrContains(row.text, '"');
  for (const std::string_view piece : pieces) {
    if (may_be_quoted && HasOpenQuote(piece)) {
      if (SplitQuoted(scanner, row)) return;
      may_be_quoted = false;
    }
    row.cells.push_back(piece);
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
  if (!NextVerbatim(row)) return false;
  for (std::string_view& cell : row.cells) cell = Unwrap(cell);
  return true;
}

bool CsvScanner::NextVerbatim(CsvRow& row) {
  if (rest.empty()) return false;
  row.line = line;
  row.text = SkipLine();
  row.cells.clear();
  if (delimiter == kSpaces) {
    Split(absl::StrSplit(row.text, absl::ByAnyChar(" \t"), absl::SkipEmpty()),
          *this, row);
  } else {
    Split(absl::StrSplit(row.text, delimiter), *this, row);
  }
  if (row.cells.empty()) row.cells.emplace_back();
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

std::string_view Unwrap(std::string_view cell) {
  cell = Trim(cell);
  if (cell.size() > 1 && cell.front() == '"' && cell.back() == '"')
    return Trim(cell.substr(1, cell.size() - 2));
  return cell;
}

std::optional<std::string_view> Unquote(std::string_view cell,
                                        std::string& buffer) {
  std::string_view inside = Trim(cell);
  if (!absl::ConsumePrefix(&inside, "\"")) return cell;
  if (!absl::ConsumeSuffix(&inside, "\"")) return std::nullopt;
  if (!absl::StrContains(inside, '"')) return inside;
  buffer = inside;
  const int64_t pairs = absl::StrReplaceAll({{R"("")", R"(")"}}, &buffer);
  if (std::ranges::count(buffer, '"') != pairs) return std::nullopt;
  return buffer;
}

absl::Status CheckQuotes(const CsvRow& row) {
  std::string buffer;
  for (size_t i = 0; i < row.cells.size(); ++i) {
    if (Unquote(row.cells[i], buffer)) continue;
    return row.Error(i, Quote(row.cells[i]) +
                            " opens a quote that does not close at the end of "
                            "a cell; a quote inside one must be doubled");
  }
  return absl::OkStatus();
}

absl::Status MayBeMissing(const CsvRow& empty_row) {
  return empty_row.Error(0,
                         "this row is empty; --keep_empty_rows reads it as "
                         "missing values, and --skip_empty_rows leaves it out");
}

absl::Status MayBeTotal(int64_t line) {
  return CsvRow{line}.Error(0,
                            "this line may be data or a total; say which with "
                            "--skip_last=0 or --skip_last=1");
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
