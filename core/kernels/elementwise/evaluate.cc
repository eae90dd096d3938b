// Evaluate, of expression.h: a chain whose tiles go into a tensor.

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/kernels/copy/memory_order.h"
#include "core/kernels/copy/move.h"
#include "core/kernels/elementwise/chain.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/elementwise/expression_layout.h"
#include "core/kernels/simd/target.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {

absl::StatusOr<Tensor> Evaluate(const Context& context, Expression expression) {
  return EvaluateInOrder(context, std::move(expression), {});
}

absl::StatusOr<Tensor> EvaluateInOrder(const Context& context,
                                       Expression expression,
                                       const Axes& order) {
  if (const Tensor* tensor = expression.tensor()) return *tensor;
  if (const Scalar* scalar = expression.scalar()) {
    return Tensor::Of(context, scalar->dtype(), *scalar);
  }
  const TensorType type = expression.type();
  ABSL_ASSIGN_OR_RETURN(const Chain chain,
                        Chain::Compile(context, std::move(expression), order));
  Tensor result;
  const Tensor* reused = chain.ReusableTensor();
  if (reused != nullptr) {
    result = Tensor(type.dtype, Layout::RowMajor(type.shape), reused->buffer());
  } else {
    ABSL_ASSIGN_OR_RETURN(result,
                          Tensor::Allocate(context, type.dtype, type.shape));
  }
  if (!order.empty()) result = result.View(LayoutInOrder(type.shape, order));
  if (context.explaining()) {
    context.Explain("elementwise: ", InstructionSet(), " ", chain.Text(),
                    " -> ", type, reused ? ", in place" : "");
  }

  const int64_t total = type.count();
  const int64_t size = SizeOf(type.dtype);
  const bool streaming = !reused && WorthStreamingInOrder(total * size);
  std::byte* const data = result.mutable_data();
  const Work tiles = {CeilDivide(total, kTile),
                      std::min(total, kTile) * chain.cost()};
  ABSL_RETURN_IF_ERROR(chain.ParallelFor(
      context, tiles, 0,
      [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
        const int64_t end = std::min(last * kTile, total);
        for (int64_t begin = first * kTile; begin < end; begin += kTile) {
          const int64_t count = std::min(kTile, end - begin);
          std::byte* const output = data + begin * size;
          if (streaming) {
            cursor.Stream(begin, count, end, output);
          } else if (reused) {
            // Loops that the compiler vectorised fall back to scalars on
            // aliasing.
            std::memcpy(output, cursor.Read(begin, count, end), count * size);
          } else {
            cursor.Read(begin, count, end, output);
          }
        }
        if (streaming) FinishStreaming();
      }));
  return result;
}

}  // namespace tensord::kernels
