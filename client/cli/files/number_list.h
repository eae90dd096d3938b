// Lists of numbers in one piece of text, such as an embedding in a cell of CSV:
// "[0.1, 0.2]" as JSON and Python write it, "[0.1 0.2]" as NumPy does, or
// "{0.1,0.2}" as PostgreSQL does. They may be nested.

#ifndef TENSORD_CLIENT_CLI_FILES_NUMBER_LIST_H_
#define TENSORD_CLIENT_CLI_FILES_NUMBER_LIST_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace tensord::cli {

// The first item, which is empty if there is none. Nothing unless the text is
// in brackets.
std::optional<std::string_view> FirstItem(std::string_view text);

// Hands on each item, and returns the shape. Fails if the lists are ragged.
absl::StatusOr<std::vector<int64_t>> ParseList(
    std::string_view text,
    absl::FunctionRef<absl::Status(std::string_view item)> on_item);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_NUMBER_LIST_H_
