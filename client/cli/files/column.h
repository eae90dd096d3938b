// One column of a file that is read as a table, and how its values become the
// elements of a tensor.

#ifndef TENSORD_CLIENT_CLI_FILES_COLUMN_H_
#define TENSORD_CLIENT_CLI_FILES_COLUMN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/files/number.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {

// What the user and the table have not settled, the file's reader fills in.
struct FileColumn {
  // Such as "--dtypes=price:f32", for advice.
  std::string DtypeFlag(std::string_view dtype_name) const;
  // Advice on how to do without the column; empty for the key.
  std::string HowToSkip() const;

  int64_t position = 0;
  std::string name;  // As the file has it.
  // The key, another column of a table, or a column of a matrix.
  enum { kKey, kValue, kOfTensor } role = kValue;
  std::optional<v1::Dtype> dtype;
  std::optional<std::vector<int64_t>> shape;  // Of one row.
  bool chosen = false;                        // The dtype, by the user.
  bool exists = false;                        // In the table.
  std::optional<std::string> missing;  // What stands for a missing value.
};

// A run of a column's rows.
struct ColumnPart {
  std::string bytes;
  int64_t filled = 0;  // Missing values that became NaN or the empty string.
  int64_t rounded_integers = 0;
};

// Errors say what is wrong with a value, and leave its place to the caller.
class ColumnBuilder {
 public:
  // The column must have its dtype and shape, and outlive the builder.
  explicit ColumnBuilder(const FileColumn& column);

  // These add a row. Text is a string, a number in plain spelling, or a list
  // of numbers, as the column needs.
  absl::Status AddText(std::string_view text);
  // Or the part of one whose first axis is `axis`.
  absl::Status AddMissing(int axis = 0);

  // These add elements of a row.
  absl::Status AddElement(std::string_view text);
  absl::Status AddNumbers(v1::Dtype dtype, std::string_view elements);

  // The error for a row of that shape, which is not the column's.
  absl::Status WrongShape(client::Shape shape) const;

  const FileColumn& column() const { return column_; }
  ColumnPart Finish();

 private:
  bool is_string() const { return column_.dtype == v1::DTYPE_STRING; }
  absl::Status CheckKey(std::string_view text) const;
  absl::Status AddMissingElement();
  char* NewElement();

  const FileColumn& column_;
  const int size_;
  ElementWriter writer_;
  ColumnPart part_;
};

// Whether this is how an i64 is printed, unlike "007", "+7" or "1e5".
bool IsPlainInteger(std::string_view text);

// What to say of text that is not UTF-8.
std::string NotUtf8(std::string_view text);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_COLUMN_H_
