// How a search's score follows from a few measures of a row and a query, such
// as their dot product and the row's norm. The search runs it on intervals, to
// learn which rows cannot win.
//
// A rounded operation is still monotonic, so running it on the ends of its
// operands bounds the very bits that the user's step gives. Only sums over a
// row are bounded by a tolerance, since their order is not known.

#ifndef TENSORD_CORE_KERNELS_SEARCH_SCORE_FORMULA_H_
#define TENSORD_CORE_KERNELS_SEARCH_SCORE_FORMULA_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "core/tensor/dtype.h"

namespace tensord::kernels {

struct ScoreFormula {
  static constexpr size_t kMostInstructions = 96;

  enum class Measure { kDot, kSquaredDistance };

  enum class Op {
    kMeasure,  // Of the row and the query, within the tolerance.
    kRowNorm,  // Euclidean, likewise.
    kQueryNorm,
    kColumn,  // The row's element of the query's column of this `number`.
    kConstant,
    kNegate,
    kAbs,
    kSquare,
    kSqrt,
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kMinimum,
    kMaximum,
    kCompare,  // -1 if a < b, and 1 if a > b. Of equals it knows nothing.
    kWhere,    // b if a is 1, and c if it is 0.
    kRound,    // To `dtype`.
    kBlur,     // a, within the tolerance of a sum whose terms add up to b.
    kLimit,    // a, of which nothing is known beyond the tolerance's limit.
    kNanIf,    // a, which is sure to be NaN if b is 1. It can only come last.
  };

  struct Instruction {
    Op op;
    std::array<int, 3> operands = {-1, -1, -1};  // Earlier instructions.
    double number = 0;
    Dtype dtype = Dtype::kF64;
  };

  // How far a sum over a row may be from the true one.
  struct Tolerance {
    double relative = 0;  // To the sum of the terms' magnitudes.
    double absolute = 0;  // For underflow.
    double limit = 0;     // Vectors with a larger norm may overflow.
  };

  bool Has(Op op) const {
    return std::ranges::find(instructions, op, &Instruction::op) !=
           instructions.end();
  }

  Dtype dtype = Dtype::kF32;  // Of the intervals: f32 or f64.
  Measure measure = Measure::kDot;
  Tolerance tolerance;
  std::vector<Instruction> instructions;  // The last gives the score.
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SEARCH_SCORE_FORMULA_H_
