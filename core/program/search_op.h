// The op that takes the place of a search's steps.

#ifndef TENSORD_CORE_PROGRAM_SEARCH_OP_H_
#define TENSORD_CORE_PROGRAM_SEARCH_OP_H_

#include <cstdint>
#include <optional>

#include "core/kernels/sort/order.h"
#include "core/ops/op.h"
#include "core/program/row_score.h"
#include "core/program/score_algebra.h"
#include "tensord/v1/program.pb.h"

namespace tensord::program {

// What a step wants of its scores.
struct Ranking {
  // Applies the step's own shape rule, to scores of `rows` rows and with the
  // tensor for its k. That gives the errors which it would have given.
  absl::StatusOr<ops::CheckedOp> Check(int64_t rows, const ops::Input& k) const;

  const v1::Step* message = nullptr;
  TensorType scores;  // As if a mask kept all rows.
  Roles roles;
  // Absent while it depends on data.
  std::optional<int64_t> k;
  kernels::Direction direction = kernels::Direction::kDescending;
  // If set, it is argmax or argmin, with a result of this shape.
  std::optional<Shape> extreme;
};

struct Search {
  int64_t queries() const {
    return ranking.roles.has_query() ? ranking.scores.shape[ranking.roles.query]
                                     : 1;
  }

  Ranking ranking;
  Layout matrix;
  bool masked = false;
  RowScore score;
  BoundedScore bounded;
};

// Its inputs are the tensor that holds the matrix, that of each given term, the
// mask if there is one, and k if that is not known. It gives top_k's values and
// indices, and for any other ranking the indices alone.
ops::CheckedOp SearchOp(Search search);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_SEARCH_OP_H_
