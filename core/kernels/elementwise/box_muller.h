// The Box-Muller transform, from uniform numbers to normal ones.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_BOX_MULLER_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_BOX_MULLER_H_

#include <cstddef>

namespace tensord::kernels {

// Turns each two neighbours in [0, 1) into two normal numbers, which have the
// same bits with every instruction set. `count` is a multiple of 32.
void BoxMuller(float* numbers, size_t count);
void BoxMuller(double* numbers, size_t count);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_BOX_MULLER_H_
