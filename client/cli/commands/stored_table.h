// A table on the server, as the commands that take a tensor's name see it.

#ifndef TENSORD_CLIENT_CLI_COMMANDS_STORED_TABLE_H_
#define TENSORD_CLIENT_CLI_COMMANDS_STORED_TABLE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/files/file.h"
#include "client/cli/files/format.h"
#include "client/cli/invocation.h"

namespace tensord::cli {

// The table that an operand means: "NAME/", or "NAME" if no tensor has that
// name.
absl::StatusOr<std::optional<std::string>> TableMeant(
    const client::Session& session, std::string_view operand);

// A table's columns under their own names, the key first. None if there is no
// such table.
absl::StatusOr<std::vector<v1::TensorInfo>> ColumnsOf(
    const client::Session& session, std::string_view table);

// The type of one row of a column: "f32[384]", or just "f32".
std::string RowType(v1::Dtype dtype, client::Shape row);

// How many rows, or strings, `show` prints.
inline int64_t RowsToShow(const Invocation& invocation) {
  return std::stoll(invocation.Flag("rows").value_or("10"));
}

// Prints the table's size, its columns and its first rows.
absl::Status ShowTable(const Invocation& invocation,
                       const client::Session& session,
                       const std::string& table);

// Writes one snapshot of all rows: as CSV or TSV with a header, or as a JSON
// list of objects. Returns their number.
absl::StatusOr<int64_t> WriteTable(const Invocation& invocation,
                                   const client::Session& session,
                                   const std::string& table, Format format,
                                   Sink sink, const client::Progress& progress);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_COMMANDS_STORED_TABLE_H_
