// Turns calls of the functions on tables, such as `upsert`, into steps.

#ifndef TENSORD_CORE_LANGUAGE_TABLE_CALLS_H_
#define TENSORD_CORE_LANGUAGE_TABLE_CALLS_H_

#include <optional>
#include <string_view>

#include "absl/types/span.h"
#include "core/language/draft.h"
#include "core/language/functions.h"
#include "core/language/syntax.h"
#include "core/program/table_links.h"

namespace tensord::language {

// What a call does to a table, as its syntax tells. Nothing for any other node,
// and for a call that does not spell out the names which that depends on.
std::optional<program::TableUse> TableUseOf(const Node& node);
// The same for storing or deleting the tensor `name`, which is a column.
program::TableUse ChangeOfColumn(v1::Table::Function function,
                                 std::string_view name);

// Completes and adds a step whose fields have been set from its arguments.
absl::StatusOr<Value> AddTableCall(Draft& draft, const Function& function,
                                   v1::Step& step,
                                   absl::Span<const Value> inputs,
                                   const Node& call);

// Sets the column with this full name, or drops it if `values` is null.
absl::Status AddColumnChange(Draft& draft, std::string_view name,
                             const Value* values, const Node& target);

}  // namespace tensord::language

#endif  // TENSORD_CORE_LANGUAGE_TABLE_CALLS_H_
