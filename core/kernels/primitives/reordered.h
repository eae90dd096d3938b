// A weight in the layout that a primitive wants it in.

#ifndef TENSORD_CORE_KERNELS_PRIMITIVES_REORDERED_H_
#define TENSORD_CORE_KERNELS_PRIMITIVES_REORDERED_H_

#include <memory>

#include "core/kernels/primitives/primitive.h"

namespace tensord::kernels {

// Numbers that tell apart the layouts of one shape, for use in a key.
Shape LayoutNumbers(const dnnl::memory::desc& layout);

// `weight`, cast to `dtype`, in `layout`, which has that dtype and the weight's
// shape. The copy is kept with the weight, so it is made once for all
// primitives that want that layout.
absl::StatusOr<std::shared_ptr<const Buffer>> Reordered(
    const Context& context, const Tensor& weight, Dtype dtype,
    const dnnl::memory::desc& layout);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_PRIMITIVES_REORDERED_H_
