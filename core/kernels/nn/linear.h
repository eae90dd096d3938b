// Rows times a packed weight: a linear layer, and the core of a convolution.

#ifndef TENSORD_CORE_KERNELS_NN_LINEAR_H_
#define TENSORD_CORE_KERNELS_NN_LINEAR_H_

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/kernels/elementwise/deferred.h"
#include "core/kernels/matmul/packed_weight.h"
#include "core/kernels/nn/epilogue.h"

namespace tensord::kernels {

// A bias, which has one element or `channels`, as a dense vector of `dtype`;
// zeros for null.
absl::StatusOr<Tensor> ChannelVector(const Context& context, const Tensor* bias,
                                     int64_t channels, Dtype dtype);

// Gives the rows that a task multiplies, in the weight's dtype.
using RowSource = absl::FunctionRef<Matrix(const WeightTasks::Task& task,
                                           std::byte* scratch)>;

// Makes and finishes all sums: for each matrix of the weight in turn, as many
// columns. `bias` is a ChannelVector. If `copies`, `rows` gets scratch for what
// it returns.
absl::Status MultiplyRows(const Context& context, RowSource rows, bool copies,
                          const PackedWeight& weight, const Tensor& bias,
                          const Epilogue& epilogue);

// input weight^T + bias in `dtype`, for a weight of [out, in]. `bias` may be
// null.
absl::StatusOr<Deferred> Linear(const Context& context, const Tensor& input,
                                const Tensor& weight, const Tensor* bias,
                                Dtype dtype);

// Whether a @ b in `dtype` gains from running elementwise steps as its
// epilogue.
bool LooksLikeALayer(const TensorType& a, const TensorType& b, Dtype dtype);

// Matmul for such operands.
absl::StatusOr<Deferred> DeferMatmul(const Context& context, const Tensor& a,
                                     const Tensor& b, Dtype dtype);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_LINEAR_H_
