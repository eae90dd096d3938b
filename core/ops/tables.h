// The steps that a step on a table is replaced by, beside ordinary ones. No
// message names them, so each is given by its check. `count` is the number of
// the table's rows, and rows' numbers are as in core/kernels/table.

#ifndef TENSORD_CORE_OPS_TABLES_H_
#define TENSORD_CORE_OPS_TABLES_H_

#include <functional>
#include <string_view>

#include "core/ops/op.h"
#include "tensord/v1/program.pb.h"

namespace tensord::ops {

using Rule = std::function<absl::StatusOr<CheckedOp>(const Inputs&)>;

// (asked, table_keys?, moved?, places?) -> keys, rows, found
// The keys in the table's dtype, and their rows after the moves. No keys at all
// may have any dtype, unless they are what `creates` the table.
Rule LocateKeys(bool creates);

// (keys, rows, count) -> targets, is_new, added
// If a column is `left_out`, it refuses new keys.
Rule PlaceKeys(std::string_view left_out);

// (values, targets, added) -> column
Rule StartColumn(std::string_view column);

// (column, values, targets, added) -> column
Rule PutInColumn(std::string_view column);

// (rows or a mask, count) -> changed, places, removed
Rule ChooseRemoval();

// (column, changed, places, removed) -> column
Rule RemoveFromColumn();

// (values, count, column?) -> column
// One number or string keeps the type of the column that it replaces.
Rule WholeColumn(bool fill);

// (what a filter gave, count) -> mask
// One bool stands for all rows only if the filter reads no column.
Rule AsMask(bool reads_columns);

// `isin` in a filter, whose set of f64 is as weak as each number would be.
// `step` must outlive it.
Rule IsInWeakly(const v1::Step& step);

// (table_keys, after?, mask?) -> rows. `step` must outlive it.
Rule PageOfRows(const v1::Table& step);

// (query, column) -> query, in the dtype of the scores
Rule AsQuery();

// The dtype of the scores of a search in a column of this dtype.
Dtype ScoreDtype(Dtype column);

// (mask, positions among its rows) -> rows
Rule RowsOfMask();

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_TABLES_H_
