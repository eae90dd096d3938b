#include "core/kernels/linalg/tiny.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/linalg/batch.h"
#include "core/kernels/simd/target.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

using Positions = std::span<const int64_t>;

bool IsTiny(TinyFunction function, const Tensor& matrices) {
  // Beyond this, the matrices of all lanes overflow the L1 cache.
  constexpr int64_t kLongestSide = 32;
  // Beyond this, rotations take so much more arithmetic that they gain nothing.
  constexpr int64_t kMostRotated = 12;
  const bool rotates = function == TinyFunction::kHermitianEigenvalues ||
                       function == TinyFunction::kSingularValues;
  const MatrixBatch shape(matrices.shape());
  return matrices.count() > 0 &&
         std::max(shape.rows, shape.columns) <= kLongestSide &&
         (!rotates || shape.diagonal() <= kMostRotated);
}

// For the last input's `shape`.
absl::InlinedVector<TensorType, 2> ResultTypes(TinyFunction function,
                                               const MatrixBatch& shape,
                                               Dtype dtype) {
  const int64_t m = shape.rows;
  const int64_t n = shape.columns;
  switch (function) {
    case TinyFunction::kDeterminant:
      return {{dtype, shape.batch}};
    case TinyFunction::kLogDeterminant:
      return {{dtype, shape.batch}, {RealDtype(dtype), shape.batch}};
    case TinyFunction::kReducedQr:
      return {{dtype, shape.With({m, shape.diagonal()})},
              {dtype, shape.With({shape.diagonal(), n})}};
    case TinyFunction::kCompleteQr:
      return {{dtype, shape.With({m, m})}, {dtype, shape.With({m, n})}};
    case TinyFunction::kHermitianEigenvalues:
    case TinyFunction::kSingularValues:
      return {{RealDtype(dtype), shape.With({shape.diagonal()})}};
    default:
      return {{dtype, shape.With({m, n})}};
  }
}

// The items of a contiguous tensor, whose first `rank` axes are its batch.
TinyItems ItemsOf(const Tensor& tensor, size_t rank, const Shape& batch) {
  const ShapeView shape = tensor.shape();
  return {const_cast<std::byte*>(tensor.data()),
          CountOf(shape.subspan(rank)) * SizeOf(tensor.dtype()),
          Layout::RowMajor(shape.first(rank)).BroadcastTo(batch).Coalesced()};
}

enum class Direction { kGather, kScatter };

// Copies between the items at `positions` and the contiguous `few`.
absl::Status CopyItems(const Context& context, Direction direction,
                       const TinyItems& items, Positions positions,
                       const Tensor& few) {
  std::byte* const packed = few.mutable_data();
  return context.ParallelFor({std::ssize(positions), items.bytes},
                             [&](int, int64_t begin, int64_t end) {
                               for (int64_t i = begin; i < end; ++i) {
                                 std::byte* from = items.At(positions[i]);
                                 std::byte* to = packed + i * items.bytes;
                                 if (direction == Direction::kScatter)
                                   std::swap(from, to);
                                 std::memcpy(to, from, items.bytes);
                               }
                             });
}

// Computes the results at `positions` again, with `general`.
absl::Status Redo(const Context& context, const TinyBatch& batch,
                  const Tensors& inputs, Positions positions, General general) {
  Tensors few(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const MatrixBatch shape(inputs[i].shape());
    ABSL_ASSIGN_OR_RETURN(
        few[i],
        Tensor::Allocate(context, batch.dtype,
                         {std::ssize(positions), shape.rows, shape.columns}));
    ABSL_RETURN_IF_ERROR(CopyItems(context, Direction::kGather, batch.inputs[i],
                                   positions, few[i]));
  }
  ABSL_ASSIGN_OR_RETURN(few, general(context, few, batch.dtype));
  for (size_t i = 0; i < few.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(few[i], Contiguous(context, std::move(few[i])));
    ABSL_RETURN_IF_ERROR(CopyItems(context, Direction::kScatter,
                                   batch.results[i], positions, few[i]));
  }
  return absl::OkStatus();
}

// Writes the positions of the matrices that the lanes do not vouch for to
// `doubtful`, in any order, and gives them.
absl::StatusOr<Positions> RunLanes(const Context& context,
                                   const TinyBatch& batch, int64_t count,
                                   int64_t* doubtful) {
  const int64_t side =
      std::max({batch.rows, batch.columns, batch.second_columns});
  const int64_t bytes = TinyScratchBytes(side, batch.dtype);
  const Work work{CeilDivide(count, kMostLanes), bytes / 64 * (side + 8)};
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> scratch,
                        context.Allocate(context.Workers(work) * bytes));
  std::atomic<int64_t> found = 0;
  ABSL_RETURN_IF_ERROR(context.ParallelFor(work, [&](int worker, int64_t begin,
                                                     int64_t end) {
    RunTinyKernel(batch, begin * kMostLanes, std::min(end * kMostLanes, count),
                  scratch->data() + worker * bytes,
                  [&](int64_t position) { doubtful[found++] = position; });
  }));
  return Positions(doubtful, found);
}

}  // namespace

absl::StatusOr<Tensors> InLanesIfTiny(const Context& context,
                                      TinyFunction function,
                                      const Tensors& inputs, Dtype dtype,
                                      General general) {
  for (const Tensor& input : inputs) {
    if (!IsTiny(function, input)) return general(context, inputs, dtype);
  }
  const MatrixBatch first(inputs.front().shape());
  const MatrixBatch last(inputs.back().shape());
  TinyBatch batch{function, dtype, first.rows, first.columns};
  Tensors dense;
  for (const Tensor& input : inputs) {
    ABSL_ASSIGN_OR_RETURN(Tensor cast, AsDtype(context, input, dtype));
    ABSL_ASSIGN_OR_RETURN(dense.emplace_back(),
                          Contiguous(context, std::move(cast)));
    batch.inputs.push_back(ItemsOf(dense.back(), input.rank() - 2, last.batch));
  }
  Tensors results;
  for (const TensorType& type : ResultTypes(function, last, dtype)) {
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(),
                          Tensor::Allocate(context, type.dtype, type.shape));
    batch.results.push_back(
        ItemsOf(results.back(), last.batch.size(), last.batch));
  }
  if (results[0].rank() == inputs.back().rank()) {
    batch.second_columns = results[0].shape().back();
  }

  context.Explain("linalg: Highway ", InstructionSet(), " lanes");
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> positions,
                        context.Allocate(last.count() * sizeof(int64_t)));
  ABSL_ASSIGN_OR_RETURN(
      const Positions doubtful,
      RunLanes(context, batch, last.count(), positions->as<int64_t>()));
  if (doubtful.empty() || Redo(context, batch, dense, doubtful, general).ok()) {
    return results;
  }
  // The error must name the matrix by its position in the whole batch.
  results.clear();
  return general(context, inputs, dtype);
}

}  // namespace tensord::kernels
