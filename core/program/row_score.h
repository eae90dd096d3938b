// The steps that give a search's score, freed of their shapes: what they
// compute from one row of the matrix and one query.

#ifndef TENSORD_CORE_PROGRAM_ROW_SCORE_H_
#define TENSORD_CORE_PROGRAM_ROW_SCORE_H_

#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/tensor/tensor.h"
#include "tensord/v1/ops.pb.h"

namespace tensord::program {

// Which of a value's axes run over the queries, over the matrix's rows, and
// along a row. Its other axes have extent 1, and these do not.
struct Roles {
  static constexpr int kNone = -1;

  bool has_query() const { return query != kNone; }
  bool has_row() const { return row != kNone; }
  bool has_width() const { return width != kNone; }

  friend bool operator==(const Roles&, const Roles&) = default;

  int query = kNone;
  int row = kNone;
  int width = kNone;
};

// A number, or a vector of the matrix's width.
struct Term {
  enum class Kind {
    kRow,
    kGiven,  // Out of a tensor that is computed as usual, cast to `dtype`.
    kNumber,
    kElementwise,
    kCast,
    kSum,
    kMean,
    kNorm,
    kNormalize,  // With `number` for its eps.
  };

  friend bool operator==(const Term&, const Term&) = default;

  Kind kind;
  Dtype dtype;
  absl::InlinedVector<int, 3> operands;  // Earlier terms.
  v1::Elementwise::Function function = v1::Elementwise::FUNCTION_UNSPECIFIED;
  double number = 0;
  // Of a given term: its value in the graph, and that one's axes.
  int value = 0;
  Roles roles;
};

// The last term is the score.
using RowScore = std::vector<Term>;

// The scores of these `rows` of `matrix`, by the ops that the steps named. So a
// sum has the bits that it would have had among all rows. `given` has a vector
// for each given term, in its dtype: the query's, with an element for each row
// or for each column.
absl::StatusOr<Tensor> ScoreRows(const Context& context, const RowScore& score,
                                 const Tensor& matrix,
                                 absl::Span<const Tensor> given,
                                 const Tensor& rows);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_ROW_SCORE_H_
