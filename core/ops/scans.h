// Running totals along an axis, and their inverse.

#ifndef TENSORD_CORE_OPS_SCANS_H_
#define TENSORD_CORE_OPS_SCANS_H_

#include "core/ops/backward.h"

namespace tensord::ops {

// Adds steps for the product of the elements before each.
Term ProductsBefore(const Term& x, int axis);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_SCANS_H_
