// Rigorous bounds on the scores of rows, from more or less knowledge of them:
// none, their codes, or their elements.
//
// All bounds are on a row's merit, which is its score, or the score's negative
// if the smallest win. NaN stands for no bound, which is all that can be said
// of a score that may be NaN. In a formula that ends with kNanIf, a score that
// is sure to be NaN, and loses for it, has the merit -inf.

#ifndef TENSORD_CORE_KERNELS_SEARCH_SCORE_BOUNDS_H_
#define TENSORD_CORE_KERNELS_SEARCH_SCORE_BOUNDS_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/types/span.h"
#include "core/kernels/search/float_rows.h"
#include "core/kernels/search/row_codes.h"
#include "core/kernels/search/score_formula.h"
#include "core/kernels/sort/order.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// The most rows that are bounded at once.
inline constexpr int64_t kBoundedRows = kBlockRows + 64;

// What ranks the rows of a matrix.
struct Query {
  const ScoreFormula* formula = nullptr;
  Direction direction = Direction::kDescending;
  // Whether NaN beats every number. It always does in a descending order.
  bool nan_wins = false;
  Tensor vector;  // Contiguous, in the formula's dtype.
  // Each has an element for each row: a bool, or one of the formula's dtype.
  Tensors columns;
  // If set, the rows for which it is false take no part.
  const bool* selected = nullptr;
};

// Adjacent rows, at most kBlockRows, and the merit that they have to exceed,
// which the formula's dtype holds exactly.
struct Contest {
  int64_t first = 0;
  int64_t count = 0;
  double threshold = 0;
};

// A block's codes, and their products with one query's.
struct CodedBlock {
  const std::byte* codes = nullptr;
  const int32_t* products = nullptr;
  int64_t panel_stride = 0;  // Of the products.
};

struct BoundedRow {
  int64_t row;
  double low;
  double high;
};

struct Probe;

// Each takes scratch of Probe::scratch_bytes, which has started as zeros.
struct BoundLoops {
  // Lists the selected rows that may exceed the threshold, and returns how
  // many. It reads none, and may stop once there are more than `enough`.
  int64_t (*list_unread)(const Probe&, const Contest&, int64_t enough,
                         std::byte* scratch, int64_t* listed);
  // The same from a whole block's codes.
  int64_t (*list_by_codes)(const Probe&, const FloatRows&, const Contest&,
                           const CodedBlock&, std::byte* scratch,
                           int64_t* listed);
  // Reads at most kBoundedRows rows, for bounds that only rounding keeps apart.
  // Gives at least those that may exceed the threshold, and returns how many.
  int64_t (*bound)(const Probe&, const FloatRows&,
                   absl::Span<const int64_t> listed, double threshold,
                   std::byte* scratch, BoundedRow* bounded);
};

// A query with what its bounds need. The query must outlive it.
struct Probe {
  // `center` is that of the rows' codes, or null if none will be used.
  static absl::StatusOr<Probe> Of(const Context& context, const Query& query,
                                  const Tensor* center);

  int64_t scratch_bytes() const;
  bool has_codes() const { return coded.codes != nullptr; }

  const Query* query = nullptr;
  const BoundLoops* loops = nullptr;
  bool has_mask = false;  // Whether rows can be ruled out unread.
  bool needs_norms = false;
  // For a dot product: whether all of the vector's elements are 0, or most.
  bool is_zero = false;
  bool is_sparse = false;
  double norm = 0;  // Of the vector; NaN if that is beyond the formula's limit.

  // The coded vector is the query's for a dot product, and its difference from
  // the center for a distance.
  QueryCodes coded;
  double coded_norm = 0;
  double center_measure = 0;  // The formula's measure of the center.
  double center_norm = 0;
  std::shared_ptr<Buffer> storage;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SEARCH_SCORE_BOUNDS_H_
