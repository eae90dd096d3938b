#include "client/cli/files/csv_decimal.h"

#include "absl/strings/str_cat.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {

bool DecimalMarks::Reading::Add(std::string_view cell) {
  if (!possible) return false;
  std::optional<NumberKind> kind = KindOf(cell);
  if (kind && (decimal == '.' || kind == NumberKind::kInteger)) {
    plain = cell;
  } else {
    kind = Respell(cell, decimal, plain);
    respelled = true;
  }
  if (kind) guess.Add(*kind, plain);
  return possible = kind.has_value();
}

absl::Status DecimalMarks::Add(const CsvRow& row, int64_t column,
                               std::string_view cell) {
  const bool open = point.possible && comma.possible;
  const char ruled_out = point.possible ? ',' : '.';
  const bool as_point = point.Add(cell);
  const bool as_comma = comma.Add(cell);
  if (!as_point && !as_comma) {
    if (std::string plain; Respell(cell, ruled_out, plain))
      return row.Error(
          column, Quote(cell) + " has another decimal mark than " + evidence_);
    return row.Error(column,
                     Quote(cell) +
                         (IsUtf8(cell) ? " is not a number" : " is not UTF-8") +
                         "; --columns chooses the columns to read, and "
                         "--dtype=string reads text");
  }
  if (open && as_point != as_comma)
    evidence_ = absl::StrCat(Quote(cell), " in line ", row.line);
  // "1.234" is doubtful only among semicolons, which go with decimal commas.
  if (as_point && as_comma && point.plain != comma.plain && doubt_.ok() &&
      (point.plain != cell || delimiter_ == ';')) {
    doubt_ = row.Error(
        column,
        absl::StrCat(Quote(cell), " is ", point.plain, " with --decimal=. and ",
                     comma.plain, " with --decimal=, so pass one of them"));
  }
  return absl::OkStatus();
}

}  // namespace tensord::cli
