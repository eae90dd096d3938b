// Running totals along an axis, and their inverse.

#ifndef TENSORD_CORE_OPS_SCANS_H_
#define TENSORD_CORE_OPS_SCANS_H_

#include "core/ops/op.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckScan(const v1::Scan& op, const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckDiff(const v1::Diff& op, const Inputs& inputs);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_SCANS_H_
