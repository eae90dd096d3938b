// Sums of products: matmul and its relatives.

#ifndef TENSORD_CORE_OPS_PRODUCTS_H_
#define TENSORD_CORE_OPS_PRODUCTS_H_

#include "core/ops/op.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckMatmul(const v1::Matmul& op,
                                      const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckEinsum(const v1::Einsum& op,
                                      const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckTensordot(const v1::Tensordot& op,
                                         const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckVecdot(const v1::AlongAxis& op,
                                      const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckOuter(const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckCross(const v1::AlongAxis& op,
                                     const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckTrace(const v1::Trace& op, const Inputs& inputs);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_PRODUCTS_H_
