#include "client/cli/files/csv_cells.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/files/number.h"

namespace tensord::cli {
namespace {

// No-break, narrow no-break, thin, zero-width and ideographic spaces, a stray
// byte order mark, and Latin-1's no-break space.
constexpr std::string_view kSpaceCharacters[] = {" ",      "\t",     "\u00A0",
                                                 "\u202F", "\u2009", "\u200B",
                                                 "\u3000", "\uFEFF", "\xA0"};

bool ConsumeSpace(std::string_view& text) {
  return std::ranges::any_of(kSpaceCharacters, [&](std::string_view space) {
    return absl::ConsumePrefix(&text, space);
  });
}

std::string_view Trim(std::string_view cell) {
  // As signed chars, spaces and all that is not ASCII are at most ' '.
  const auto plain = [](char c) { return static_cast<signed char>(c) > ' '; };
  while (!cell.empty() && !plain(cell.front()) && ConsumeSpace(cell)) {
  }
  while (!cell.empty() && !plain(cell.back()) &&
         std::ranges::any_of(kSpaceCharacters, [&](std::string_view space) {
           return absl::ConsumeSuffix(&cell, space);
         })) {
  }
  return cell;
}

bool IsLineEnd(char c) { return c == '\n' || c == '\r'; }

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

bool CsvScanner::EndsCell(const char* at) const {
  return at == end_ || *at == delimiter_ || IsLineEnd(*at) ||
         (*at == '\t' && delimiter_ == kSpaces);
}

const char* CsvScanner::FindCellEnd(const char* from) const {
  while (!EndsCell(from)) ++from;
  return from;
}

// The common case, eight bytes at a time: cells that end in the delimiter, and
// have no quotes, spaces or characters beyond ASCII.
void CsvScanner::TakePlainCells(CsvRow& row) {
  if (delimiter_ == kSpaces || delimiter_ == kNoDelimiter) return;
  constexpr uint64_t kOnes = 0x0101010101010101;
  const uint64_t delimiters = kOnes * static_cast<uint8_t>(delimiter_);
  const char* start = at_;
  for (const char* at = start; end_ - at >= 8;) {
    uint64_t word = 0;
    std::memcpy(&word, at, 8);
    // The first byte that is the delimiter, is at most '"' or is not ASCII is
    // also the first whose top bit this sets.
    const uint64_t stops =
        (((word ^ delimiters) - kOnes) | (word - kOnes * '#') | word) &
        (kOnes << 7);
    if (stops == 0) {
      at += 8;
      continue;
    }
    at += std::countr_zero(stops) / 8;
    if (*at != delimiter_) break;
    row.cells.emplace_back(start, at);
    start = ++at;
  }
  at_ = start;
}

std::optional<std::string_view> CsvScanner::TakeQuotedCell() {
  const char* close = std::find(at_ + 1, end_, '"');
  while (end_ - close > 1 && close[1] == '"')
    close = std::find(close + 2, end_, '"');
  if (close == end_) return std::nullopt;
  const char* after = close + 1;
  while (!EndsCell(after) && IsPadding(*after)) ++after;
  if (!EndsCell(after)) return std::nullopt;
  const std::string_view cell(at_ + 1, close);
  line_ += std::ranges::count(cell, '\n');
  at_ = after;
  return cell;
}

void CsvScanner::PassLineEnd() {
  // Python on Windows ends lines with CR CR LF.
  for (const std::string_view ending : {"\n", "\r\n", "\r\r\n", "\r"}) {
    if (rest().starts_with(ending)) {
      at_ += ending.size();
      break;
    }
  }
  ++line_;
}

bool CsvScanner::Next(CsvRow& row) {
  if (at_ == end_) return false;
  const char* const start = at_;
  row.line = line_;
  row.cells.clear();
  for (;; ++at_) {
    TakePlainCells(row);
    while (at_ != end_ && IsPadding(*at_)) ++at_;
    std::optional<std::string_view> cell;
    if (at_ != end_ && *at_ == '"') cell = TakeQuotedCell();
    if (!cell) {
      cell.emplace(at_, FindCellEnd(at_));
      at_ += cell->size();
      if (delimiter_ == kSpaces && cell->empty()) break;
    }
    row.cells.push_back(Trim(*cell));
    if (at_ == end_ || IsLineEnd(*at_)) break;
  }
  row.text = {start, at_};
  PassLineEnd();
  return true;
}

std::string_view CsvScanner::SkipLine() {
  const std::string_view line(at_, std::find_if(at_, end_, IsLineEnd));
  at_ += line.size();
  PassLineEnd();
  return line;
}

bool IsMissing(std::string_view cell) {
  constexpr std::string_view kWords[] = {"",     "NA",   "N/A", "#N/A",
                                         "<NA>", "null", "None"};
  return std::ranges::any_of(kWords, [&](std::string_view word) {
    return absl::EqualsIgnoreCase(cell, word);
  });
}

bool Respell(std::string_view cell, char decimal, std::string& plain) {
  plain.clear();
  if (absl::ConsumePrefix(&cell, "\u2212") || absl::ConsumePrefix(&cell, "-")) {
    plain = "-";
  } else {
    absl::ConsumePrefix(&cell, "+");
  }
  if (cell.starts_with('+') || cell.starts_with('-')) return false;
  if (cell == "\u221E") cell = "inf";
  std::string_view group = TakeDigits(cell);
  plain += group;
  if (!group.empty() && group.size() <= 3 && group[0] != '0') {
    // Groups of three digits; in India, of two before the last.
    bool grouped = false;
    while (absl::ConsumePrefix(&cell, decimal == '.' ? "," : ".") ||
           absl::ConsumePrefix(&cell, "'") ||
           absl::ConsumePrefix(&cell, "\u2019") || ConsumeSpace(cell)) {
      group = TakeDigits(cell);
      if (group.size() != 2 && group.size() != 3) return false;
      plain += group;
      grouped = true;
    }
    if (grouped && group.size() != 3) return false;
  }
  for (const char c : cell) {
    if (c == '.' && decimal != '.') return false;
    // Fortran writes a double's exponent with D.
    plain += c == decimal ? '.' : c == 'D' ? 'e' : c;
  }
  return KindOf(plain).has_value();
}

}  // namespace tensord::cli
