// Works out how a score depends on a dot product or a distance, so that a
// search can bound it.

#ifndef TENSORD_CORE_PROGRAM_SCORE_ALGEBRA_H_
#define TENSORD_CORE_PROGRAM_SCORE_ALGEBRA_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "core/kernels/search/score_formula.h"
#include "core/program/row_score.h"

namespace tensord::program {

struct BoundedScore {
  kernels::ScoreFormula formula;
  // By their positions among the given terms: the query's vector, and the
  // formula's columns.
  int vector = -1;
  std::vector<int> columns;
};

// Whether a term may have this function.
bool CanBound(v1::Elementwise::Function function);

// Nothing unless the score reads a row only for its norm, and for its dot
// product with one vector or its distance from it. The row may be scaled first.
std::optional<BoundedScore> Bound(const RowScore& score, int64_t width);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_SCORE_ALGEBRA_H_
