// Edits to the rows of a tensor of any dtype, as a table's steps make them.

#ifndef TENSORD_TESTS_SERVER_PERSISTENCE_ROW_EDITS_H_
#define TENSORD_TESTS_SERVER_PERSISTENCE_ROW_EDITS_H_

#include <cstdint>
#include <utility>

#include "core/kernels/indexing/patch.h"

namespace tensord::sessions {

// Builds a patch for a tensor that starts with `shape`.
class RowEdits {
 public:
  explicit RowEdits(Shape shape);

  RowEdits& Set(int64_t first, const Tensor& rows);
  RowEdits& Append(const Tensor& rows);
  // The last row moves into the gap.
  RowEdits& Remove(int64_t row);
  RowEdits& Truncate(int64_t rows);

  // Without any of the above, it changes nothing.
  kernels::Patch Done() { return std::move(patch_); }

 private:
  Shape shape_;
  int64_t width_ = 0;
  kernels::Patch patch_;
};

}  // namespace tensord::sessions

#endif  // TENSORD_TESTS_SERVER_PERSISTENCE_ROW_EDITS_H_
