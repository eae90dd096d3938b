// The matrix product, by whichever kernel suits its shape, dtypes and CPU.

#ifndef TENSORD_CORE_KERNELS_MATMUL_MATMUL_H_
#define TENSORD_CORE_KERNELS_MATMUL_MATMUL_H_

#include <cstdint>

#include "core/tensor/tensor.h"

namespace tensord::kernels {

// The shape of a @ b, or SHAPE_MISMATCH. A vector counts as a row on the left
// and as a column on the right; axes before the last two broadcast.
absl::StatusOr<Shape> MatmulShape(ShapeView a, ShapeView b);

// a @ b as a row-major tensor, as if both were first cast to `dtype`, which is
// not bool. Integers wrap; f16 and bf16 are summed in f32 and rounded once.
// Real operands are read where they lie, in any layout.
absl::StatusOr<Tensor> Matmul(const Context& context, Tensor a, Tensor b,
                              Dtype dtype);

// In the unit of Work::cost_each, for a result of that shape.
int64_t MatmulCost(ShapeView result, int64_t inner);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_MATMUL_H_
