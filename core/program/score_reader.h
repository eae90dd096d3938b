// Reads the steps that lead to some scores, backwards, for what they compute
// from each row of a stored matrix.
//
// It follows each axis through views, broadcasts, reductions and products, so
// the spelling does not matter. What does not come from the matrix, or cannot
// be followed, is a given term, and its steps run as they are.

#ifndef TENSORD_CORE_PROGRAM_SCORE_READER_H_
#define TENSORD_CORE_PROGRAM_SCORE_READER_H_

#include <optional>

#include "core/program/graph.h"
#include "core/program/row_score.h"
#include "core/program/unmasked_types.h"

namespace tensord::program {

struct ScoresOfRows {
  RowScore score;
  int stored = 0;  // The value that holds the matrix.
  Layout matrix;   // In that one's buffer.
  // If set, only the rows that this value selects are scored, as by x[mask].
  std::optional<int> mask;
};

// `scores` is a value with these `roles` and with one use. Only steps from
// `begin` on are read. Nothing if what they compute from both a row and a query
// has another use too, since that is then computed anyway.
std::optional<ScoresOfRows> ReadScores(const Graph& graph, int begin,
                                       UnmaskedTypes& types, int scores,
                                       Roles roles);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_SCORE_READER_H_
