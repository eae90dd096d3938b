#include "client/cli/arrow/module.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "arrow/buffer.h"
#include "arrow/csv/parser.h"
#include "client/cli/arrow/parquet.h"
#include "client/cli/files/csv_rows.h"

namespace tensord::cli {
namespace {

bool SplitRow(std::string_view text, char delimiter,
              std::vector<std::string_view>& cells) {
  // Arrow sees a quote only at the very start of a cell, so one that follows a
  // space changes places with it.
  std::string row = absl::StrCat(text, "\n");
  for (size_t at = 1; (at = text.find('"', at + 1)) != text.npos;) {
    if (row[at - 2] == delimiter && row[at - 1] == ' ' && row[at + 1] != '"')
      std::swap(row[at - 1], row[at]);
  }
  arrow::csv::BlockParser parser({.delimiter = delimiter}, /*num_cols=*/-1,
                                 /*first_row=*/-1, /*max_num_rows=*/1);
  uint32_t parsed = 0;
  if (!parser.Parse(row, &parsed).ok() || parsed != row.size()) return false;
  std::vector<std::string_view> found;
  const auto add = [&](const uint8_t* data, uint32_t size, bool quoted) {
    if (quoted) size += 2 + std::count(data, data + size, '"');
    const std::string_view cell = text.substr(0, size);
    // Arrow lets text follow a closing quote.
    if (quoted && (cell.size() != size ||
                   !absl::StripTrailingAsciiWhitespace(cell).ends_with('"'))) {
      return arrow::Status::Invalid("a quote is misplaced");
    }
    if (size > 0 || delimiter != kSpaces) found.push_back(cell);
    text.remove_prefix(std::min(cell.size() + 1, text.size()));
    return arrow::Status::OK();
  };
  if (!parser.VisitLastRow(add).ok()) return false;
  cells = std::move(found);
  return true;
}

}  // namespace

extern "C" const ArrowModule kArrowModule = {SplitRow, ReadParquet,
                                             ReadParquetTable};

}  // namespace tensord::cli
