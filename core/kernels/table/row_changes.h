// Works out once what an upsert or a delete does to a table's rows, and makes
// the edit that does it to each column. Vectors of rows are row-major i64.

#ifndef TENSORD_CORE_KERNELS_TABLE_ROW_CHANGES_H_
#define TENSORD_CORE_KERNELS_TABLE_ROW_CHANGES_H_

#include <cstdint>

#include "core/kernels/indexing/patch.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

struct Placement {
  // For each key, the row that its values go to; kNoRow if it comes again.
  Tensor targets;
  // True where a key that is new comes first. Those get the next rows in turn.
  Tensor is_new;
  int64_t added = 0;
};

// `rows` is what FindRows says of `keys`, in a table of `count` rows.
absl::StatusOr<Placement> PlaceRows(const Context& context, const Tensor& keys,
                                    const Tensor& rows, int64_t count);

// Writes row-major `values` to their `targets`, in a column that had `count`
// rows and then has the type `after`.
Edit PutRows(const TensorType& after, int64_t count, Tensor values,
             Tensor targets);

// Rows that go are replaced by the last ones, so that no others move.
struct Removal {
  // The rows that go or move, and where each is afterwards: kNoRow if it goes.
  Tensor changed;
  Tensor places;
  int64_t removed = 0;
};

// `rows` may have repeats and kNoRow, in a table of `count` rows.
absl::StatusOr<Removal> PlanRemoval(const Context& context, const Tensor& rows,
                                    int64_t count);

// Carries it out in a column that then has the type `after`.
Edit RemoveRows(const TensorType& after, Removal removal);

// For each of `positions`, the row of the true element of `mask` that has so
// many before it.
absl::StatusOr<Tensor> RowsAmong(const Context& context, const Tensor& mask,
                                 const Tensor& positions);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_TABLE_ROW_CHANGES_H_
