// Ops that order elements, or find them by their value.

#ifndef TENSORD_CORE_OPS_SORTING_H_
#define TENSORD_CORE_OPS_SORTING_H_

#include "core/ops/op.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckSort(const v1::Sort& op, const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckArgsort(const v1::Sort& op,
                                       const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckPartition(const v1::Partition& op,
                                         const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckArgpartition(const v1::Partition& op,
                                            const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckTopK(const v1::TopK& op, const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckSearchSorted(const v1::SearchSorted& op,
                                            const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckNonzero(const v1::NoParameters& op,
                                       const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckUnique(const v1::Unique& op,
                                      const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckBinCount(const v1::BinCount& op,
                                        const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckIsIn(const v1::IsIn& op, const Inputs& inputs);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_SORTING_H_
