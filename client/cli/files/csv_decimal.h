// Finds whether the numbers in CSV have a decimal point or a decimal comma.

#ifndef TENSORD_CLIENT_CLI_FILES_CSV_DECIMAL_H_
#define TENSORD_CLIENT_CLI_FILES_CSV_DECIMAL_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/cli/files/csv_rows.h"
#include "client/cli/files/number.h"

namespace tensord::cli {

// Reads cells with both marks, until they have ruled one out.
class DecimalMarks {
 public:
  // The cells so far, as they read with one mark.
  struct Reading {
    bool Add(std::string_view cell);

    char decimal;
    bool possible;
    bool respelled = false;  // Whether any cell may not be in plain spelling.
    DtypeGuess guess;
    std::string plain;  // The last cell.
  };

  DecimalMarks(std::optional<char> chosen, char delimiter)
      : point{'.', chosen != ','},
        comma{',', chosen != '.'},
        delimiter_(delimiter) {}

  // Fails unless `cell`, which is at that place, is a number with a mark that
  // is still possible.
  absl::Status Add(const CsvRow& row, int64_t column, std::string_view cell);

  // Fails if both marks are possible, and give different numbers.
  absl::Status CheckSettled() const {
    return point.possible && comma.possible ? doubt_ : absl::OkStatus();
  }

  const Reading& reading() const { return point.possible ? point : comma; }

  Reading point;
  Reading comma;

 private:
  char delimiter_;
  std::string evidence_ = "--decimal gives";  // What ruled a reading out.
  absl::Status doubt_;  // The first cell that the two read differently.
};

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_CSV_DECIMAL_H_
