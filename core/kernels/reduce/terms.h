// What a pass of a reduction reads, and the loops that fold it. Some sums do
// the last step of their input themselves, with the same result.

#ifndef TENSORD_CORE_KERNELS_REDUCE_TERMS_H_
#define TENSORD_CORE_KERNELS_REDUCE_TERMS_H_

#include <cstdint>

#include "core/kernels/elementwise/expression.h"
#include "core/kernels/reduce/extents.h"
#include "core/kernels/reduce/folds.h"
#include "core/kernels/reduce/row_sums.h"

namespace tensord::kernels {

struct Terms {
  Expression elements;
  Dtype totals;  // A cast makes the input's dtype of it.
  FoldLoops loops;
  // How many elements a total can hold; a power of two.
  int64_t most = int64_t{1} << 62;
  // If it has a loop, that takes the elements, and `loops` take its sums. Then
  // the pass is along rows, and any that share a tile are whole groups.
  GroupSums groups;
};

Terms TermsOf(Fold fold, const Expression& input, const Extents& extents);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_TERMS_H_
