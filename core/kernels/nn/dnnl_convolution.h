// Convolutions by oneDNN, with the channels last.
//
// Each task runs a primitive for one thread on one tile, and then the epilogue.
// A primitive for the whole layer could not be cancelled, would wait for its
// slowest thread, and would leave the epilogue to read its result from memory.

#ifndef TENSORD_CORE_KERNELS_NN_DNNL_CONVOLUTION_H_
#define TENSORD_CORE_KERNELS_NN_DNNL_CONVOLUTION_H_

#include "core/kernels/nn/epilogue.h"
#include "core/kernels/nn/windows.h"

namespace tensord::kernels {

// Makes and finishes the sums, which are f32. `bias` is a ChannelVector, and is
// null on the way back. Returns false, with nothing written, if oneDNN has no
// fast kernel that gives the right result.
absl::StatusOr<bool> ConvolveByDnnl(const Context& context,
                                    const ConvolutionShape& shape, Flow flow,
                                    const Tensor& source, const Tensor& weight,
                                    const Tensor* bias,
                                    const Epilogue& epilogue);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_DNNL_CONVOLUTION_H_
