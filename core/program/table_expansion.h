// Replaces a step on a table by ordinary steps, and by those of
// core/ops/tables.h. So a search is planned as any other is, and an upsert
// becomes a patch of each column.

#ifndef TENSORD_CORE_PROGRAM_TABLE_EXPANSION_H_
#define TENSORD_CORE_PROGRAM_TABLE_EXPANSION_H_

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "core/program/graph.h"

namespace tensord::program {

class GraphBuilder;

// A table as the request's steps so far have left it. The builder has its
// columns' values, under their names.
struct TableState {
  // The keys that steps have added, moved or removed, and their rows now.
  struct Moves {
    int keys = 0;
    int places = 0;
  };

  // For each column, its full name. Empty if there is no table.
  std::map<std::string_view, std::string_view> columns;
  // The keys before those steps. Finding a key needs only their index and the
  // moves, so that the key column's edits can stay a patch.
  std::optional<int> indexed_keys;
  std::optional<Moves> moves;
};

// The table before the request.
TableState StateOfTable(absl::Span<const std::string_view> names);

// Returns the values of all of the step's results.
absl::StatusOr<std::vector<int>> ExpandTableStep(GraphBuilder& builder,
                                                 const Step& step);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_TABLE_EXPANSION_H_
