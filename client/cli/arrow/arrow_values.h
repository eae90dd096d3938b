// Arrow's values as the rows of a table's column.

#ifndef TENSORD_CLIENT_CLI_ARROW_ARROW_VALUES_H_
#define TENSORD_CLIENT_CLI_ARROW_ARROW_VALUES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "arrow/type_fwd.h"
#include "client/cli/files/column.h"

namespace tensord::cli {

// The dtype that holds the values of this type exactly. Dates, times and UUIDs
// become strings, and decimals f64, or i64 if they have no fraction.
std::optional<v1::Dtype> ExactDtype(const arrow::DataType& leaf);

// Whether the values can be read if the user or the table gives the dtype.
bool CanRead(const arrow::DataType& leaf, v1::Dtype dtype);

// The shape of a row, by the first item of each list. Nothing if one is null.
std::optional<std::vector<int64_t>> ShapeOfRow(const arrow::Array& rows,
                                               int64_t row);

// The values' type must be one that CanRead.
absl::Status AddRow(const arrow::Array& rows, int64_t row,
                    ColumnBuilder& builder);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_ARROW_ARROW_VALUES_H_
