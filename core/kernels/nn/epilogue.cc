#include "core/kernels/nn/epilogue.h"

#include <algorithm>
#include <utility>

#include "core/kernels/copy/memory_order.h"
#include "core/kernels/primitives/first_error.h"

namespace tensord::kernels {

absl::StatusOr<Deferred> Epilogue::Defer(const Context& context,
                                         const TensorType& type,
                                         int channel_axis, Kernel kernel) {
  Axes order = AllAxes(type.rank());
  std::rotate(order.begin() + channel_axis, order.begin() + channel_axis + 1,
              order.end());
  ABSL_ASSIGN_OR_RETURN(
      Tensor sums,
      AllocateInOrder(context, ComputeDtype(type.dtype), type.shape, order));
  Deferred deferred = {Cast(sums, type.dtype)};
  deferred.evaluate =
      [sums = std::move(sums), order, kernel = std::move(kernel)](
          const Context& context,
          Expression expression) mutable -> absl::StatusOr<Tensor> {
    const int64_t channels = sums.shape()[order.back()];
    const Matrix matrix = {sums.mutable_data(),
                           sums.dtype(),
                           sums.count() / channels,
                           channels,
                           channels,
                           1};
    // Steps such as `imag` can make an expression that ignores the sums.
    const bool fused = expression.node() != nullptr &&
                       expression.shape() == ShapeView(sums.shape());
    ABSL_ASSIGN_OR_RETURN(
        const Chain chain,
        Chain::Compile(context, fused ? expression : Expression(sums), order));
    if (!fused) {
      ABSL_RETURN_IF_ERROR(kernel(context, Epilogue(chain, matrix, nullptr)));
      return Evaluate(context, std::move(expression));
    }
    Tensor result = sums;
    if (chain.dtype() != sums.dtype()) {
      ABSL_ASSIGN_OR_RETURN(
          result, AllocateInOrder(context, chain.dtype(), sums.shape(), order));
    }
    ABSL_RETURN_IF_ERROR(
        kernel(context, Epilogue(chain, matrix, result.mutable_data())));
    if (context.explaining()) context.Explain("epilogue: ", chain.Text());
    return result;
  };
  return deferred;
}

absl::Status Epilogue::ParallelFor(
    const Context& context, Work work, int64_t scratch_bytes,
    absl::FunctionRef<void(Worker&, int64_t)> body) const {
  FirstError error;
  ABSL_RETURN_IF_ERROR(chain_.ParallelFor(
      context, work, scratch_bytes,
      [&](Chain::Cursor& cursor, int64_t begin, int64_t end) {
        Worker worker(*this, cursor);
        for (int64_t task = begin; task < end; ++task) body(worker, task);
        error.Note(worker.status_);
      }));
  return error.status();
}

void Epilogue::Worker::Finish(int64_t row, int64_t column, int64_t rows,
                              int64_t columns) {
  if (epilogue_.results_ == nullptr) return;
  const int64_t width = epilogue_.sums_.columns;
  if (columns == width) return FinishRange(row * width, (row + rows) * width);
  for (int64_t i = row; i < row + rows; ++i) {
    FinishRange(i * width + column, i * width + column + columns);
  }
}

void Epilogue::Worker::FinishRange(int64_t begin, int64_t end) {
  const int64_t size = SizeOf(epilogue_.chain_.dtype());
  for (; begin < end; begin += kTile) {
    const int64_t count = std::min(kTile, end - begin);
    cursor_.Read(begin, count, end, epilogue_.results_ + begin * size);
  }
}

}  // namespace tensord::kernels
