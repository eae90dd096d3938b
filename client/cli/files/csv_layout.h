// The rule that finds how a CSV file is laid out, from its first rows: its
// delimiter, what stands above the data, and which columns to read. A line that
// could be data is never skipped; if it could be something else too, that is an
// error. docs/files.md tells the rule to users.

#ifndef TENSORD_CLIENT_CLI_FILES_CSV_LAYOUT_H_
#define TENSORD_CLIENT_CLI_FILES_CSV_LAYOUT_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/files/csv_rows.h"
#include "client/cli/files/reader.h"

namespace tensord::cli {

struct CsvLayout {
  CsvScanner rows;  // At the first row of data.
  std::optional<CsvRow> header;
  std::vector<int64_t> columns;  // Empty for all from `first_column` on.
  int64_t first_column = 0;      // 1 to leave out an index.
};

absl::StatusOr<CsvLayout> FindLayout(std::string_view text,
                                     const ReadOptions& options);

// What is left once the lines that the user skips are gone, and its delimiter
// if the user or the file names one.
struct CsvStart {
  CsvScanner scanner;
  std::optional<char> delimiter;
};
CsvStart FindStart(std::string_view text, const CsvOptions& options);

// The first rows that are not empty.
std::vector<CsvRow> SampleRows(CsvScanner scanner, char delimiter,
                               const CsvOptions& options);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_CSV_LAYOUT_H_
