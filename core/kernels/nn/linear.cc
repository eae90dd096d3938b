#include "core/kernels/nn/linear.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/matmul/gemv.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/matmul/packed_product.h"

namespace tensord::kernels {
namespace {

// Enough rows that a weight streams from L3 unnoticed, and few enough that they
// stay in L2 meanwhile.
int64_t RowsPerTask(const PackedWeight& weight) {
  constexpr int64_t kBytes = 192 << 10;
  return std::clamp<int64_t>(kBytes / SizeOf(weight.dtype()) / weight.inner(),
                             54, 96);
}

// input weight + bias, for a weight of [in, out]. `bias` is a ChannelVector.
struct Layer {
  absl::Status operator()(const Context& context,
                          const Epilogue& epilogue) const {
    Matrix sums = epilogue.sums();
    if (IsInteger(sums.dtype)) sums.dtype = Dtype::kU32;
    ABSL_ASSIGN_OR_RETURN(
        Tensor rows, Reshape(context, input, {sums.rows, weight.shape()[0]}));
    ABSL_ASSIGN_OR_RETURN(
        const PackedProduct product,
        PackedProduct::Prepare(context, {.a = std::move(rows),
                                         .b = weight,
                                         .c = sums,
                                         .bias = bias ? bias->data() : nullptr,
                                         .keep = keep}));
    if (context.explaining()) context.Explain(op, ": ", product.name());
    return epilogue.ParallelFor(
        context, product.work(), product.scratch_bytes(),
        [&](Epilogue::Worker& worker, int64_t number) {
          const PackedProduct::Task task = product.TaskAt(number);
          worker.Check(product.Run(context, task, worker.scratch()));
          worker.Finish(task.row, task.column, task.rows, task.columns);
        });
  }

  std::string_view op;
  Tensor input;
  Tensor weight;
  std::optional<Tensor> bias;
  bool keep;
};

absl::StatusOr<Deferred> Defer(const Context& context, Layer layer,
                               Dtype dtype) {
  TensorType type = {dtype, layer.input.shape()};
  type.shape.back() = layer.weight.shape()[1];
  return Epilogue::Defer(context, type, type.rank() - 1, std::move(layer));
}

}  // namespace

absl::StatusOr<Tensor> ChannelVector(const Context& context, const Tensor* bias,
                                     int64_t channels, Dtype dtype) {
  if (bias == nullptr) return Full(context, dtype, {channels}, Scalar(0));
  ABSL_ASSIGN_OR_RETURN(const Tensor cast, AsDtype(context, *bias, dtype));
  return Contiguous(context, cast.View(cast.layout().BroadcastTo({channels})));
}

absl::Status MultiplyRows(const Context& context, RowSource rows, bool copies,
                          const PackedWeight& weight, const Tensor& bias,
                          const Epilogue& epilogue) {
  const Matrix& sums = epilogue.sums();
  const int64_t size = SizeOf(sums.dtype);
  const WeightTasks tasks(context, weight, weight.count(), sums.rows,
                          RowsPerTask(weight));
  return epilogue.ParallelFor(
      context, tasks.work(),
      copies ? tasks.most_rows() * weight.inner() * size : 0,
      [&](Epilogue::Worker& worker, int64_t number) {
        const WeightTasks::Task task = tasks[number];
        const int64_t column = task.index * weight.columns() + task.column;
        const Matrix c = sums.Block(task.row, column, task.rows, task.columns);
        for (int64_t i = 0; i < c.rows; ++i) {
          std::memcpy(c.data + i * c.row_stride * size,
                      bias.data() + column * size, c.columns * size);
        }
        weight.Multiply(context, rows(task, worker.scratch()), task.index,
                        task.column, c, /*accumulate=*/true);
        worker.Finish(task.row, column, task.rows, task.columns);
      });
}

absl::StatusOr<Deferred> Linear(const Context& context, const Tensor& input,
                                const Tensor& weight, const Tensor* bias,
                                Dtype dtype) {
  const Dtype compute = ComputeDtype(dtype);
  const Tensor transposed = Transposed(weight);
  if (weight.count() == 0 ||
      input.count() / weight.shape()[1] <= kMaxGemvVectors ||
      !PackedProduct::HasRoom(context, transposed, compute)) {
    ABSL_ASSIGN_OR_RETURN(Expression sums,
                          Matmul(context, input, transposed, compute));
    if (bias != nullptr) sums = std::move(sums) + Cast(*bias, compute);
    return Deferred{Cast(std::move(sums), dtype)};
  }
  Layer layer = {"linear", input, transposed, std::nullopt, /*keep=*/true};
  if (bias != nullptr) {
    ABSL_ASSIGN_OR_RETURN(
        layer.bias, ChannelVector(context, bias, weight.shape()[0], compute));
  }
  return Defer(context, std::move(layer), dtype);
}

bool LooksLikeALayer(const TensorType& a, const TensorType& b, Dtype dtype) {
  // In f64 the product dwarfs any steps, and OpenBLAS is to have it.
  const bool floats = dtype == Dtype::kF32 ||
                      (IsHalf(dtype) && a.dtype == dtype && b.dtype == dtype);
  if (b.rank() != 2 || !(floats || dtype == Dtype::kI32) ||
      !PackedProduct::Takes(a.dtype, b.dtype,
                            floats ? Dtype::kF32 : Dtype::kU32)) {
    return false;
  }
  // Enough rows to repay packing even if b is used once, and a b so small that
  // packing it whole costs little.
  const int64_t inner = b.shape[0];
  return inner >= 32 && inner <= 8192 && b.shape[1] >= 32 &&
         b.count() <= 1 << 22 && a.count() / inner >= 64;
}

absl::StatusOr<Deferred> DeferMatmul(const Context& context, const Tensor& a,
                                     const Tensor& b, Dtype dtype) {
  // With one buffer for both, it may be a matrix times its transpose.
  if (a.buffer() == b.buffer() ||
      !PackedProduct::HasRoom(context, b, Dtype::kF32)) {
    ABSL_ASSIGN_OR_RETURN(Tensor product, Matmul(context, a, b, dtype));
    return Deferred{std::move(product)};
  }
  const bool keep = PackedProduct::IsWorthKeeping(b, a.count() / b.shape()[0]);
  return Defer(context, {"matmul", a, b, std::nullopt, keep}, dtype);
}

}  // namespace tensord::kernels
