// The rule that finds the type of a column of CSV from all of its cells.
// docs/files.md tells it to users.

#ifndef TENSORD_CLIENT_CLI_FILES_CSV_COLUMN_H_
#define TENSORD_CLIENT_CLI_FILES_CSV_COLUMN_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/files/column.h"
#include "client/cli/files/csv_decimal.h"
#include "client/cli/files/csv_rows.h"
#include "client/cli/files/reader.h"

namespace tensord::cli {

// An error in a column's cell.
absl::Status CellError(int64_t line, const FileColumn& column,
                       std::string_view message);

class CsvColumnSurvey {
 public:
  // The column must outlive the survey.
  CsvColumnSurvey(FileColumn& column, const CsvOptions& options, char delimiter)
      : column_(column), marks_(options.decimal, delimiter) {}

  // The row's cells are verbatim.
  void Add(const CsvRow& row);

  // Fills in the column's shape, and its dtype unless it holds single numbers.
  absl::Status FindType(const ReadOptions& options);

  // Then: the decimal mark that its numbers prove, if they do.
  std::optional<char> ProvenMark() const;
  // Fails unless they do, or read the same with both, or `usual` is set. Fills
  // in the dtype.
  absl::Status SettleMark(std::optional<char> usual,
                          const ReadOptions& options);

  // After that: the cell as number.h spells it, if it is a number.
  std::string_view Plain(std::string_view cell, std::string& buffer) const;

 private:
  enum Kind { kBool, kNumber, kList, kText };
  struct Cells {
    int64_t count = 0;
    int64_t first_line = 0;
    std::string_view first;
  };

  static std::optional<Kind> Classify(std::string_view cell);
  void AddNumber(const CsvRow& row, std::string_view cell);
  void AddList(std::string_view cell);
  Kind Commonest() const;
  absl::Status CheckAllAre(Kind kind) const;
  v1::Dtype Guess(Kind kind) const;
  absl::Status FindShape();

  FileColumn& column_;
  std::array<Cells, kText + 1> kinds_;
  bool plain_integers_ = true;  // For keys.
  std::string_view code_;  // The first digits that a number would not keep.
  bool has_missing_ = false;
  DecimalMarks marks_;
  absl::Status mixed_marks_;
  std::string_view dressed_;  // The first number that is not plain.
  DtypeGuess items_;
  bool has_fraction_ = false;  // Among the items.
};

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_CSV_COLUMN_H_
