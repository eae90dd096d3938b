// The lowest level of reading CSV: text into rows of cells, and a cell into a
// number.

#ifndef TENSORD_CLIENT_CLI_FILES_CSV_CELLS_H_
#define TENSORD_CLIENT_CLI_FILES_CSV_CELLS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace tensord::cli {

// Delimiters besides those that stand for themselves.
inline constexpr char kSpaces = ' ';  // Any run of spaces and tabs.
inline constexpr char kNoDelimiter = '\n';

struct CsvRow {
  // The number of cells up to the last that is not empty.
  int64_t Width() const;
  // An error at a cell, counted from 0.
  absl::Status Error(int64_t cell, std::string_view message) const;

  int64_t line = 0;       // Counted from 1.
  std::string_view text;  // Without the line's end.
  // Without their quotes and the spaces round them. A cell with a misplaced
  // quote keeps it, and so is never a number.
  std::vector<std::string_view> cells;
};

// Splits text whose lines end in LF, CRLF or CR.
class CsvScanner {
 public:
  CsvScanner(std::string_view text, char delimiter, int64_t first_line)
      : at_(text.data()),
        end_(at_ + text.size()),
        delimiter_(delimiter),
        line_(first_line) {}

  // False at the end of the text.
  bool Next(CsvRow& row);
  // Passes a line without regard to quotes, and returns it.
  std::string_view SkipLine();

  std::string_view rest() const { return {at_, end_}; }
  int64_t line() const { return line_; }

 private:
  bool IsPadding(char c) const {
    return c == ' ' || (c == '\t' && delimiter_ != '\t');
  }
  bool EndsCell(const char* at) const;
  const char* FindCellEnd(const char* from) const;
  void TakePlainCells(CsvRow& row);
  std::optional<std::string_view> TakeQuotedCell();
  void PassLineEnd();

  const char* at_;
  const char* end_;
  char delimiter_;
  int64_t line_;
};

// Whether a cell is empty, or a word for a missing value such as NA.
bool IsMissing(std::string_view cell);

// Respells a cell as number.h expects, taking `decimal` ('.' or ',') as its
// decimal mark. Thousands may be set off by the other mark, by spaces or by
// apostrophes. False if the result is not a number.
bool Respell(std::string_view cell, char decimal, std::string& plain);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_CSV_CELLS_H_
