// The rule that finds how a CSV file is laid out when its cells may be text.
// Numbers then say nothing of where the data begins, so the header is the row
// that has the names that the user gave.

#ifndef TENSORD_CLIENT_CLI_FILES_CSV_TABLE_LAYOUT_H_
#define TENSORD_CLIENT_CLI_FILES_CSV_TABLE_LAYOUT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/files/csv_rows.h"
#include "client/cli/files/table_reader.h"

namespace tensord::cli {

struct CsvTableLayout {
  CsvScanner rows;                 // At the first row of data.
  int64_t first_line = 0;          // Of the header, or else of the data.
  std::vector<std::string> names;  // Empty ones without a header.
  std::vector<int64_t> indexes;    // The column of pandas' index, if any.
  bool padded = false;  // Whether spaces round a cell are not part of it.
};

absl::StatusOr<CsvTableLayout> FindTableLayout(std::string_view text,
                                               const TableOptions& options);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_CSV_TABLE_LAYOUT_H_
