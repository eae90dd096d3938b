#include "core/kernels/nn/linear.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/matmul/gemv.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/matmul/stage.h"
#include "core/kernels/simd/target.h"

namespace tensord::kernels {
namespace {

// Enough rows that a weight streams from L3 unnoticed, and few enough that they
// stay in L2 meanwhile.
int64_t RowsPerTask(const PackedWeight& weight) {
  constexpr int64_t kBytes = 192 << 10;
  return std::clamp<int64_t>(kBytes / SizeOf(weight.dtype()) / weight.inner(),
                             54, 96);
}

// Packing makes a second copy.
bool HasRoomToPack(const Context& context, const Tensor& weight, Dtype dtype) {
  return weight.count() * SizeOf(dtype) <= context.budget().limit() / 8;
}

// `weight` is [in, out].
absl::Status MultiplyByWeight(const Context& context, const Tensor& input,
                              const Tensor& weight, const Tensor& bias,
                              const Epilogue& epilogue) {
  const Dtype dtype = bias.dtype();
  ABSL_ASSIGN_OR_RETURN(
      const Tensor rows,
      Reshape(context, input, {epilogue.sums().rows, weight.shape()[0]}));
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<const PackedWeight> packed,
      PackedWeight::Of(context, weight, PackedWeight::Form::kLinear, 1, dtype,
                       [&]() -> absl::StatusOr<Tensor> {
                         return weight.View(weight.layout().Expanded(0));
                       }));
  context.Explain("linear: Highway ", InstructionSet(), " panels");
  const Matrix a = MatrixOf(rows);
  return MultiplyRows(
      context,
      [&](const WeightTasks::Task& task, std::byte* scratch) {
        return Stage(a.Block(task.row, 0, task.rows, a.columns), dtype,
                     scratch);
      },
      /*copies=*/a.dtype != dtype || !a.dense_rows(), *packed, bias, epilogue);
}

bool AreSame(const Expression& a, const Expression& b) {
  if (a.node() != nullptr) return a.node() == b.node();
  return a.tensor() && b.tensor() &&
         a.tensor()->buffer() == b.tensor()->buffer();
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
  TensorType type = {dtype, input.shape()};
  const int last = type.rank() - 1;
  type.shape[last] = weight.shape()[0];
  const int64_t count = CountOf(ShapeView(type.shape).first(last));
  const Tensor transposed = weight.View(weight.layout().Permuted({1, 0}));
  if (count <= kMaxGemvVectors || weight.count() == 0 ||
      !HasRoomToPack(context, weight, compute)) {
    ABSL_ASSIGN_OR_RETURN(Expression sums,
                          Matmul(context, input, transposed, compute));
    if (bias != nullptr) sums = std::move(sums) + Cast(*bias, compute);
    return Deferred{Cast(std::move(sums), dtype)};
  }

  ABSL_ASSIGN_OR_RETURN(
      Tensor biases, ChannelVector(context, bias, type.shape[last], compute));
  return Epilogue::Defer(context, type, last,
                         [input, transposed, biases = std::move(biases)](
                             const Context& context, const Epilogue& epilogue) {
                           return MultiplyByWeight(context, input, transposed,
                                                   biases, epilogue);
                         });
}

bool LooksLikeALayer(const TensorType& a, const TensorType& b, Dtype dtype) {
  if (!IsFloat(dtype) || a.dtype != dtype || b.dtype != dtype ||
      b.rank() != 2) {
    return false;
  }
  // Enough rows to repay packing even if b is used once, and a b so small that
  // keeping it packed costs little.
  const int64_t inner = b.shape[0];
  return inner >= 32 && inner <= 8192 && b.shape[1] >= 32 &&
         b.bytes() <= 16 << 20 && a.count() / inner >= 64;
}

absl::StatusOr<Deferred> DeferMatmul(const Context& context, const Tensor& a,
                                     const Tensor& b) {
  const Tensor weight = b.View(b.layout().Permuted({1, 0}));
  ABSL_ASSIGN_OR_RETURN(Deferred deferred,
                        Linear(context, a, weight, nullptr, a.dtype()));
  if (!HasRoomToPack(context, weight, ComputeDtype(a.dtype()))) return deferred;
  deferred.evaluate =
      [a, b, product = deferred.result, fused = std::move(deferred.evaluate)](
          const Context& context, Expression expression) mutable {
        if (!AreSame(expression, product))
          return fused(context, std::move(expression));
        // Nothing follows, so any kernel will do, and it can have the sums'
        // memory.
        expression = product = Expression();
        fused = nullptr;
        return Matmul(context, a, b, a.dtype());
      };
  return deferred;
}

}  // namespace tensord::kernels
