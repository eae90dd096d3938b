// The steps of a table's search, written so that the planner recognises them.

#ifndef TENSORD_CORE_PROGRAM_TABLE_SEARCH_H_
#define TENSORD_CORE_PROGRAM_TABLE_SEARCH_H_

#include <array>
#include <optional>

#include "core/program/step_writer.h"

namespace tensord::program {

struct SearchInputs {
  int query = 0;  // A vector or a matrix, whose rank may not be known yet.
  int vectors = 0;
  std::optional<int> mask;
};

// The writer's step gives the metric and k. Returns the best scores, and the
// numbers of their rows.
std::array<int, 2> AddTableSearch(StepWriter& w, const SearchInputs& inputs);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_TABLE_SEARCH_H_
