// The loops that convert between dtypes, by the rules of Convert. Pairs that
// are seldom used have none, and go by way of a third dtype.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_CASTS_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_CASTS_H_

#include "core/kernels/elementwise/function.h"
#include "core/tensor/dtype.h"

namespace tensord::kernels {

// Null if there is no direct loop.
Loop CastLoop(Dtype from, Dtype to);

// Null unless it is from f32 or f64 to an integer dtype, which is how any cast
// with hazards ends.
DetectingLoop DetectingCastLoop(Dtype from, Dtype to);

// For a pair without a loop: a dtype to pass through that changes no result.
Dtype CastStopover(Dtype from, Dtype to);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_CASTS_H_
