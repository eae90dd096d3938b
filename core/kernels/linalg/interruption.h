// Stops a LAPACK routine in the middle, once its request is cancelled.
//
// LAPACK has no way to do that. But its routines reach BLAS, and each other,
// through symbols that the dynamic linker looks up in the program first. The
// program defines those that every long loop calls, to check for cancellation
// before they hand over to OpenBLAS's own.

#ifndef TENSORD_CORE_KERNELS_LINALG_INTERRUPTION_H_
#define TENSORD_CORE_KERNELS_LINALG_INTERRUPTION_H_

#include "absl/functional/function_ref.h"
#include "core/runtime/context.h"

namespace tensord::kernels {

// Gives the result of `call`, or the error of context.CheckCancelled() if that
// ended it, by an exception. Its large matrix products use the context's pool.
//
// It is for the routines that are written in Fortran, which own nothing that
// could leak. OpenBLAS has its own getrf, getrs and potrf, which run to their
// end: see triangular.h.
absl::Status Interruptibly(const Context& context,
                           absl::FunctionRef<absl::Status()> call);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_INTERRUPTION_H_
