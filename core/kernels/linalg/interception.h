// Gives a LAPACK routine the pool's threads, and stops it in the middle once
// its request is cancelled.
//
// LAPACK has no way to do either, and OpenBLAS's own threaded routines wait for
// each other, which the pool's tasks may not. But LAPACK's routines reach BLAS,
// and each other, through symbols that the dynamic linker looks up in the
// program first. The program defines those that every long loop calls, to check
// for cancellation, and those that take the time, to cut them into pieces.

#ifndef TENSORD_CORE_KERNELS_LINALG_INTERCEPTION_H_
#define TENSORD_CORE_KERNELS_LINALG_INTERCEPTION_H_

#include "absl/functional/function_ref.h"
#include "core/runtime/context.h"

namespace tensord::kernels {

// Gives the result of `call`, or the error that ended it, by an exception: that
// of context.CheckCancelled() or of context.Allocate(). Calls may nest.
//
// It is for the routines that are written in Fortran, which own nothing that
// could leak. OpenBLAS has its own getrf, getrs and potrf, which run to their
// end: see triangular.h.
absl::Status Interruptibly(const Context& context,
                           absl::FunctionRef<absl::Status()> call);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_INTERCEPTION_H_
