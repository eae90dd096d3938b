// The quick way through the bulk of a CSV file: whole lines that hold nothing
// but unquoted numbers and single delimiters. It only ever says yes or no, and
// leaves all else, errors included, to the reader that goes cell by cell.

#ifndef TENSORD_CLIENT_CLI_FILES_CSV_PLAIN_H_
#define TENSORD_CLIENT_CLI_FILES_CSV_PLAIN_H_

#include <cstdint>
#include <string_view>

#include "absl/types/span.h"
#include "tensord/v1/tensor.pb.h"

namespace tensord::cli {

// Each includes those before it. Integers have at most 18 digits.
enum class PlainCells { kNone, kDigits, kIntegers, kReals };

struct PlainLines {
  std::string_view text;  // It ends in a line feed.
  char delimiter;
  int64_t width;
};

// The number of lines, or 0 unless they have the characters of such cells, none
// empty, and `width` on average. ParsePlainLines checks the rest.
int64_t CountPlainLines(const PlainLines& lines, PlainCells cells);

// Fills `elements` with the cells of each line from `first_column` on. False if
// any needs a closer look.
bool ParsePlainLines(const PlainLines& lines, int64_t first_column,
                     v1::Dtype dtype, absl::Span<char> elements);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_CSV_PLAIN_H_
