// Works out from the first rows of a CSV file how it is laid out: its
// delimiter, what stands above the numbers, and which columns to read.

#ifndef TENSORD_CLIENT_CLI_FILES_CSV_LAYOUT_H_
#define TENSORD_CLIENT_CLI_FILES_CSV_LAYOUT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/files/csv_cells.h"

namespace tensord::cli {

// What the user has settled. The rest is worked out.
struct CsvOptions {
  bool operator==(const CsvOptions&) const = default;

  std::optional<char> delimiter;
  std::optional<char> decimal;
  std::optional<bool> header;
  int64_t skip_lines = 0;
  // Read a row of nothing but separators as missing values.
  bool keep_empty_rows = false;
  // Each a name in the header, a position from 0, or a range such as "0:64".
  std::vector<std::string> columns;
};

struct CsvLayout {
  CsvScanner rows;  // At the first row of numbers.
  char delimiter;
  std::optional<CsvRow> header;
  std::vector<int64_t> columns;  // Empty for all from `first_column` on.
  int64_t first_column = 0;      // 1 to leave out an index.
  std::vector<std::string> notes;
};

absl::StatusOr<CsvLayout> FindLayout(std::string_view text,
                                     const CsvOptions& options);

inline bool IsSkippedAsEmpty(const CsvRow& row, const CsvOptions& options) {
  // In a single column, pandas writes a missing value as two quotes.
  return row.Width() == 0 && row.text != R"("")" &&
         !(options.keep_empty_rows && row.cells.size() > 1);
}

// Whether a line among the numbers is a comment. A bare "#" is not enough,
// since a spreadsheet's errors begin with one.
inline bool IsCommentAmongRows(std::string_view line) {
  return line.starts_with("# ");
}

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_CSV_LAYOUT_H_
