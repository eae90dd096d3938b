// The lowest level of reading CSV: text into rows of cells, and a cell into a
// number.

#ifndef TENSORD_CLIENT_CLI_FILES_CSV_ROWS_H_
#define TENSORD_CLIENT_CLI_FILES_CSV_ROWS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/files/number.h"

namespace tensord::cli {

// Delimiters besides those that stand for themselves.
inline constexpr char kSpaces = ' ';  // Any run of spaces and tabs.
inline constexpr char kNoDelimiter = '\0';

struct CsvRow {
  // The number of cells up to the last that is not empty.
  int64_t Width() const;
  // In a single column, pandas writes a missing value as two quotes.
  bool IsEmpty() const { return Width() == 0 && text != R"("")"; }
  // An error at a cell, counted from 0.
  absl::Status Error(int64_t cell, std::string_view message) const;

  int64_t line = 0;       // Counted from 1.
  std::string_view text;  // Without the line's end.
  // At least one. They lack the spaces and the quotes round them, but a quote
  // inside stays doubled. A cell with a misplaced quote keeps it, and so is
  // never a number. From NextVerbatim they are as in the file.
  std::vector<std::string_view> cells;
};

// A position in text whose lines end in LF, CRLF or CR.
struct CsvScanner {
  // False at the end of the text.
  bool Next(CsvRow& row);
  bool NextVerbatim(CsvRow& row);
  // Passes a line without regard to quotes, and returns it.
  std::string_view SkipLine();
  // Passes the line if it has this many bytes.
  bool SkipLineOfSize(size_t size);

  std::string_view rest;
  char delimiter = kNoDelimiter;
  int64_t line = 1;
};

// A verbatim cell without the spaces and the quotes round it.
std::string_view Unwrap(std::string_view cell);

// The exact text of a verbatim cell, which may lie in `buffer`. Nothing if it
// begins with a quote and is not one quoted text.
std::optional<std::string_view> Unquote(std::string_view cell,
                                        std::string& buffer);

// Fails unless Unquote takes each of the verbatim cells.
absl::Status CheckQuotes(const CsvRow& row);

// The errors for rows that can be read in two ways.
absl::Status MayBeMissing(const CsvRow& empty_row);
absl::Status MayBeTotal(int64_t line);

// Whether a cell is empty, or a word for a missing value such as NA.
bool IsMissing(std::string_view cell);

// Respells a cell as number.h expects, taking `decimal` ('.' or ',') as its
// decimal mark. Thousands may be set off by the other mark, by spaces or by
// apostrophes. Nothing if the result is not a number.
std::optional<NumberKind> Respell(std::string_view cell, char decimal,
                                  std::string& plain);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_CSV_ROWS_H_
